// One member: its path through the join conditions, its health, capacity and kinds.

import { gauges } from "../capacity.js";
import { h, update } from "../dom.js";
import { linkTo } from "../links.js";
import {
  badge,
  card,
  chips,
  fact,
  mark,
  muted,
  number,
  row,
  stateBadge,
  table,
  toneOf,
} from "../parts.js";

const KIND_TONES = { Current: "good", Syncing: "busy", Failing: "bad", Stale: "warn" };

export function open({ name = "" }) {
  const element = h("div", { class: "stack" }, h("h1", {}, name));
  let details = null;
  return {
    title: name,
    element,
    receive: (message) => (details = message),
    draw: (live) =>
      update(element, details ? page(details, live) : h("h1", {}, `${name} has left the fleet`)),
  };
}

function page({ summary, path, health, kinds, facts }, live) {
  const { name, gap } = summary;
  const unhealthy = linkTo("search", { kind: "pods", members: name, unhealthy: "on" });
  return [
    h(
      "div",
      { class: "spread" },
      h("h1", {}, name, stateBadge(summary.state, live)),
      h("a", { href: unhealthy }, "Find its unhealthy pods"),
    ),
    card("Join path", h("ol", { class: "steps joined" }, path.map(step))),
    card("Health", h("ul", { class: "steps" }, health.map(step))),
    card(
      "Capacity",
      gauges(summary.bars),
      gap && h("p", { class: "note" }, `${name} ${gap}, so its figures may be old or missing.`),
      summary.partial && h("p", { class: "note" }, "The agent config hides some nodes or pods."),
    ),
    h(
      "div",
      { class: "halves" },
      card("Kinds", kindsTable(name, kinds)),
      card(
        "About",
        h("dl", {}, fact(["Labels", chips(summary.labels)]), Object.entries(facts).map(fact)),
      ),
    ),
  ];
}

function step({ type, status, reason, message, since }) {
  return h(
    "li",
    { "data-key": type },
    h("h3", {}, mark(toneOf(status)), type),
    h("p", {}, `${status} · ${reason}`),
    h("p", { class: "muted" }, message),
    since &&
      h("time", { class: "muted", datetime: since }, `Since ${new Date(since).toLocaleString()}`),
  );
}

function kindsTable(member, kinds) {
  if (!kinds.length) return muted("None is reported yet.");
  const rows = kinds.map(({ name, state, message, objects }) =>
    row(name, [
      h("a", { href: linkTo("search", { kind: name, members: member }) }, name),
      number(objects),
      [badge(KIND_TONES[state] ?? "idle", state), message && h("p", { class: "muted" }, message)],
    ]),
  );
  return table("Kinds", ["Kind", "Objects", "State"], rows);
}
