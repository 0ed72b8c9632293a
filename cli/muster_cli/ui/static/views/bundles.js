// Every bundle's progress, with trouble first.

import { catchUp, progress, rank } from "../deliveries.js";
import { h, update } from "../dom.js";
import { filterField, matches } from "../filtering.js";
import { linkTo } from "../links.js";
import { pager } from "../paging.js";
import { count, listCard, muted, row, staleTag, table } from "../parts.js";

export const label = "Bundles";

const NONE = "No bundle has a member yet. Make one with: muster bundle apply NAME -f PATH";

export function open({ text = "" }) {
  const bundles = new Map();
  const [list, advice] = [pager("bundle"), h("div", { class: "card" })];
  let live = null;

  function refilter(words) {
    text = words;
    history.replaceState(null, "", linkTo("bundles", { text }));
    list.rewind();
    if (live !== null) draw(live);
  }

  function draw(isLive) {
    live = isLive;
    const found = [...bundles]
      .filter(([name, { states }]) => matches(text, [name, ...Object.keys(states)]))
      .sort(troubleFirst);
    update(advice, !bundles.size && muted(NONE));
    list.show(found, bundles.size, (shown) =>
      table(
        "Bundles",
        ["Bundle", "Members by state"],
        shown.map((bundle) => bundleRow(bundle, live)),
      ),
    );
  }

  const field = filterField("Filter bundles", "Filter by name or state", text, refilter);
  const element = h(
    "div",
    { class: "stack" },
    h("h1", {}, label),
    advice,
    listCard("Progress", field, list.element),
  );
  return { title: label, element, receive: (news, first) => catchUp(bundles, news, first), draw };
}

const worst = ([, { states }]) => Math.min(...Object.keys(states).map(rank));
const troubleFirst = (one, other) => worst(one) - worst(other) || (one[0] < other[0] ? -1 : 1);

function bundleRow([name, { states, stale }], live) {
  return row(name, [
    [
      h("a", { href: linkTo("bundle", { name }) }, name),
      stale > 0 && staleTag(`The hub cannot vouch for ${count(stale, "member")}`),
    ],
    progress(states, live),
  ]);
}
