// One multi-cluster service: who exports it, who imports it, and what they have agreed on.

import { deliveryBadge, rank } from "../deliveries.js";
import { h, update } from "../dom.js";
import { share, verdictBadges } from "../exports.js";
import { gapsNotice } from "../gaps.js";
import { pager } from "../paging.js";
import { card, fact, memberLink, muted, row, table } from "../parts.js";

// Few enough to keep what is below them within reach.
const PAGE = 20;

export function open({ namespace = "", name = "" }) {
  const title = `Service ${namespace}/${name}`;
  const [exporters, importers] = [pager("exporter", PAGE), pager("importer", PAGE)];
  const [glance, about] = [h("div", { class: "card" }), h("dl", {})];
  const cards = [
    card("Exporters", exporters.element),
    card("Importers", importers.element),
    card("About", about),
  ];
  let news = null;

  function draw(live) {
    const { details, gaps } = news;
    const doubt = gapsNotice(Object.entries(gaps));
    update(glance, details ? standing(details, live) : muted("No export of it is known."), doubt);
    for (const each of cards) each.hidden = !details;
    if (!details) return;

    const exporting = details.summary.exporters;
    exporters.show(exporting, exporting.length, (shown) =>
      table(
        "Exporters",
        ["Member", "Ready endpoints"],
        shown.map((each) => row(each.member, [memberLink(each.member), share(each, live)])),
      ),
    );
    const importing = details.importers.toSorted((a, b) => rank(a.state) - rank(b.state));
    importers.show(importing, importing.length, (shown) =>
      table(
        "Importers",
        ["Member", "State", "Message"],
        shown.map(({ member, state, message }) =>
          row(member, [memberLink(member), deliveryBadge(state, live), message]),
        ),
      ),
    );
    const since = details.created ? new Date(details.created * 1000).toLocaleString() : "";
    update(about, Object.entries({ ...details.facts, "First exported": since }).map(fact));
  }

  for (const each of cards) each.hidden = true;
  const element = h(
    "div",
    { class: "stack" },
    h("h1", {}, title),
    glance,
    h("div", { class: "halves" }, cards.slice(0, 2)),
    cards[2],
  );
  return { title, element, receive: (message) => (news = message), draw };
}

const standing = ({ summary, conflict_message }, live) => [
  h("div", { class: "shares" }, verdictBadges(summary, live)),
  [conflict_message, summary.warning].map((text) => text && h("p", {}, text)),
];
