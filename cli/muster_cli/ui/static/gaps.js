// Names the members that the hub cannot vouch for, if there are any.

import { h } from "./dom.js";
import { count, memberLink, number } from "./parts.js";

const NAMED_GAPS = 10;

export function gapsNotice(gaps) {
  if (!gaps.length) return null;
  const list = (some) =>
    h(
      "ul",
      {},
      some.map(([name, why]) => h("li", { "data-key": name }, memberLink(name), ` ${why}`)),
    );
  const rest = gaps.slice(NAMED_GAPS);
  return h(
    "div",
    { class: "notice", "data-key": "gaps" },
    h(
      "strong",
      {},
      `The hub cannot vouch for ${count(gaps.length, "member")}. Rows may be old or missing.`,
    ),
    list(gaps.slice(0, NAMED_GAPS)),
    rest.length > 0 &&
      h("details", {}, h("summary", {}, `${number(rest.length)} more`), list(rest)),
  );
}
