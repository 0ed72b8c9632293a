// The pieces that views are made of. Each tone has a mark and a word besides its colour.

import { h } from "./dom.js";
import { linkTo } from "./links.js";

const MARKS = { good: "✓", bad: "✕", warn: "!", busy: "›", idle: "–", unknown: "?" };

// Trouble first.
export const STATES = {
  unreachable: ["bad", "Out of contact"],
  unhealthy: ["warn", "Unhealthy"],
  unjoined: ["busy", "Not joined"],
  suspended: ["idle", "Suspended"],
  healthy: ["good", "Healthy"],
};

export const number = (value) => value?.toLocaleString("en") ?? "–";
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const toneOf = (status) => ({ True: "good", False: "bad" })[status] ?? "unknown";

export const mark = (tone) =>
  h("span", { class: `mark ${tone}`, "aria-hidden": "true" }, MARKS[tone]);
export const badge = (tone, text) => h("span", { class: `badge ${tone}` }, mark(tone), text);
export const chips = (texts) => texts.map((text) => h("span", { class: "chip" }, text));
export const muted = (...children) => h("span", { class: "muted" }, children);
export const staleTag = (why) => h("span", { class: "tag", title: why }, "stale");
export const memberLink = (name) => h("a", { href: linkTo("member", { name }) }, name);
export const fact = ([name, value]) => [
  h("dt", {}, name),
  h("dd", {}, value.length ? value : "–"),
];

export function stateBadge(state, live) {
  const [tone, text] = STATES[state];
  return live ? badge(tone, text) : badge("unknown", `Was ${text.toLowerCase()}`);
}

export function card(title, ...children) {
  return h("section", { class: "card", "data-key": title }, h("h2", {}, title), children);
}

export function listCard(title, field, list) {
  const heading = h("div", { class: "spread" }, h("h2", {}, title), field);
  return h("section", { class: "card" }, heading, list);
}

export function table(label, headers, rows) {
  const head = h(
    "tr",
    {},
    headers.map((text) => h("th", { scope: "col" }, text)),
  );
  return h(
    "div",
    { class: "scroller", role: "region", "aria-label": label, tabindex: 0 },
    h("table", {}, h("thead", {}, head), h("tbody", {}, rows)),
  );
}

export function row(key, cells, attributes = {}) {
  return h(
    "tr",
    { "data-key": key, ...attributes },
    cells.map((cell) => h("td", {}, cell)),
  );
}
