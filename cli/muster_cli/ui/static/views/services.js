// Every multi-cluster service, with trouble first.

import { catchUp, tally } from "../deliveries.js";
import { h, update } from "../dom.js";
import { share, troubleRank, verdictBadges, verdicts } from "../exports.js";
import { filterField, matches } from "../filtering.js";
import { gapsNotice } from "../gaps.js";
import { linkTo } from "../links.js";
import { pager } from "../paging.js";
import { listCard, muted, number, row, table } from "../parts.js";

export const label = "Services";

const NONE =
  "No service is exported yet. Join members with --enable-services, " +
  "and put a ServiceExport beside a Service.";
const HEADERS = ["Service", "State", "Type", "Ports", "Ready endpoints", "Importers"];
const NAMED_EXPORTERS = 4;

export function open({ text = "" }) {
  const services = new Map();
  const [list, advice] = [pager("service"), h("div", { class: "card" })];
  let [live, gaps] = [null, {}];

  function refilter(words) {
    text = words;
    history.replaceState(null, "", linkTo("services", { text }));
    list.rewind();
    if (live !== null) draw(live);
  }

  function receive(news, first) {
    catchUp(services, news.services, first);
    gaps = news.gaps;
  }

  function draw(isLive) {
    live = isLive;
    const found = [...services].filter((each) => matches(text, facts(each))).sort(troubleFirst);
    const doubt = gapsNotice(Object.entries(gaps));
    update(advice, doubt || (!services.size && muted(NONE)));
    list.show(found, services.size, (shown) =>
      table(
        "Services",
        HEADERS,
        shown.map((each) => serviceRow(each, live)),
      ),
    );
  }

  const field = filterField("Filter services", "Filter by name, exporter or state", text, refilter);
  const element = h(
    "div",
    { class: "stack" },
    h("h1", {}, label),
    advice,
    listCard("Exported to the fleet", field, list.element),
  );
  return { title: label, element, receive, draw };
}

const troubleFirst = (one, other) =>
  troubleRank(one[1]) - troubleRank(other[1]) || (one[0] < other[0] ? -1 : 1);

const facts = ([key, service]) => [
  key,
  service.type,
  ...service.exporters.map(({ member }) => member),
  ...verdicts(service).map(([, text]) => text),
];

function serviceRow([key, service], live) {
  const { namespace, name, type, ports, exporters, states, warning } = service;
  const unnamed = exporters.length - NAMED_EXPORTERS;
  const shares = exporters
    .slice(0, NAMED_EXPORTERS)
    .map((each) => h("span", {}, share(each, live, `${each.member} `)));
  return row(key, [
    h("a", { href: linkTo("service", { namespace, name }) }, key),
    [
      h("div", { class: "shares" }, verdictBadges(service, live)),
      warning && h("p", { class: "note" }, warning),
    ],
    type,
    ports.join(", ") || "–",
    h("div", { class: "shares" }, shares, unnamed > 0 && muted(`${number(unnamed)} more`)),
    h("div", { class: "shares" }, Object.keys(states).length ? tally(states, live) : "–"),
  ]);
}
