// A long table, a page at a time. Every row needs a link, for the keyboard to land on.

import { h, update } from "./dom.js";
import { count, number } from "./parts.js";

export function pager(noun, size = 100) {
  const element = h("div", {});
  let [limit, latest] = [size, null];

  function showMore() {
    const firstNew = limit;
    limit += size;
    show(...latest);
    element.querySelectorAll("tbody tr")[firstNew].querySelector("a").focus();
  }

  // `found` is what a filter has left of `total`.
  function show(found, total, tableOf) {
    latest = [found, total, tableOf];
    const shown = found.slice(0, limit);
    update(
      element,
      shown.length > 0 && tableOf(shown),
      h(
        "p",
        { class: "note" },
        `Showing ${number(shown.length)} of ${count(total, noun)}. `,
        found.length > limit &&
          h("button", { onclick: showMore }, `Show more (${number(found.length - limit)} left)`),
      ),
    );
  }

  return { element, show, rewind: () => (limit = size) };
}
