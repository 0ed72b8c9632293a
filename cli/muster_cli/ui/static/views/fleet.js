// The fleet's health and capacity, and its members with trouble first.

import { gauges, meter, nameOf } from "../capacity.js";
import { h, update } from "../dom.js";
import { filterField, matches } from "../filtering.js";
import { linkTo } from "../links.js";
import { pager } from "../paging.js";
import {
  STATES,
  badge,
  card,
  chips,
  count,
  listCard,
  mark,
  memberLink,
  muted,
  number,
  row,
  staleTag,
  stateBadge,
  table,
  toneOf,
} from "../parts.js";

export const label = "Fleet";

const ORDER = Object.keys(STATES);
const HEADERS = ["Member", "State", "Join path", "Version", "Nodes", "Pods"];
// The rest are on each member's page.
const MOST_BARS = 4;

export function open(params) {
  const members = new Map();
  const filter = { text: params.text ?? "", state: params.state ?? "" };
  let [bars, live] = [null, false];

  const glance = h("div", { class: "stack" }, h("h1", {}, "Fleet"));
  const list = pager("member");
  const field = filterField(
    "Filter members",
    "Filter by name, label or reason",
    filter.text,
    (text) => refilter({ text }),
  );

  function refilter(change) {
    history.replaceState(null, "", linkTo("fleet", Object.assign(filter, change)));
    list.rewind();
    if (bars) draw(live);
  }

  function tile(state, all) {
    const [tone, text] = STATES[state];
    const total = all.filter((member) => member.state === state).length;
    const onclick = () => refilter({ state: filter.state === state ? "" : state });
    return h(
      "button",
      {
        class: total ? "tile" : "tile none",
        "aria-pressed": String(filter.state === state),
        onclick,
      },
      h("strong", {}, number(total)),
      live ? badge(total ? tone : "idle", text) : stateBadge(state, live),
    );
  }

  function draw(isLive) {
    live = isLive;
    const all = [...members.values()];
    update(
      glance,
      headline(all, live),
      h(
        "div",
        { class: "tiles" },
        ORDER.map((state) => tile(state, all)),
      ),
      card("Capacity", gauges(bars), caveats(all)),
    );
    const found = all.filter(matcher(filter)).sort(troubleFirst);
    list.show(found, all.length, (shown) => membersTable(shown, bars, live));
  }

  function receive(news, first) {
    if (first) members.clear();
    for (const name of news.gone) members.delete(name);
    for (const member of news.changed) members.set(member.name, member);
    bars = news.bars;
  }

  const element = h("div", { class: "stack" }, glance, listCard("Members", field, list.element));
  return { title: label, element, receive, draw };
}

function headline(all, live) {
  const sum = (key) => all.reduce((total, member) => total + (member[key] ?? 0), 0);
  const [tone, text] = verdict(all, live);
  const sizes = [
    count(all.length, "member"),
    count(sum("nodes"), "node"),
    count(sum("pods"), "pod"),
  ];
  return h("div", { class: "spread" }, h("h1", {}, mark(tone), text), muted(sizes.join(" · ")));
}

function verdict(all, live) {
  if (!live) return ["unknown", "The fleet's health is unknown"];
  if (!all.length) return ["idle", "No members yet. Add one with: muster join"];
  const having = (...states) => all.filter((member) => states.includes(member.state)).length;
  const [troubled, healthy] = [having("unreachable", "unhealthy"), having("healthy")];
  if (troubled)
    return ["warn", `${count(troubled, "member")} ${troubled === 1 ? "needs" : "need"} attention`];
  if (healthy === all.length) return ["good", "Every member is healthy"];
  return ["busy", `${number(healthy)} of ${count(all.length, "member")} healthy`];
}

function caveats(all) {
  const notes = [
    [(member) => member.bars && member.gap, "Includes old figures of"],
    [(member) => !member.bars, "No figures from"],
    [(member) => member.partial, "The agent config hides nodes or pods of"],
  ].flatMap(([applies, words]) => {
    const total = all.filter(applies).length;
    return total ? `${words} ${count(total, "member")}.` : [];
  });
  return notes.length > 0 && h("p", { class: "note" }, notes.join(" "));
}

function matcher({ text, state }) {
  return (member) =>
    (!state || member.state === state) &&
    matches(text, [member.name, member.reason, member.version, ...member.labels]);
}

function troubleFirst(one, other) {
  return ORDER.indexOf(one.state) - ORDER.indexOf(other.state) || (one.name < other.name ? -1 : 1);
}

function membersTable(members, fleetBars, live) {
  const isWorthAColumn = ({ resource }) =>
    ["cpu", "memory"].includes(resource) || resource.includes("/");
  const columns = fleetBars.filter(isWorthAColumn).slice(0, MOST_BARS);
  const headers = [...HEADERS, ...columns.map(nameOf), "Labels"];
  return table(
    "Members",
    headers,
    members.map((member) => memberRow(member, columns, live)),
  );
}

function memberRow(member, columns, live) {
  const bar = ({ resource }) => meter(member.bars?.find((each) => each.resource === resource));
  return row(member.name, [
    [
      memberLink(member.name),
      member.gap && member.bars && staleTag(`${member.name} ${member.gap}`),
    ],
    [stateBadge(member.state, live), " ", muted(member.reason)],
    h("span", { class: "path" }, member.path.map(step)),
    member.version || "–",
    number(member.nodes),
    number(member.pods),
    ...columns.map(bar),
    chips(member.labels),
  ]);
}

function step([type, status]) {
  const words = `${type}: ${status}`;
  return h("span", { role: "img", title: words, "aria-label": words }, mark(toneOf(status)));
}
