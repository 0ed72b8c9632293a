// Searches the inventory. Submitting only changes the address, so each search has a link.

import { h, update } from "../dom.js";
import { gapsNotice } from "../gaps.js";
import { linkTo } from "../links.js";
import { badge, count, memberLink, number, row, staleTag, table } from "../parts.js";

export const label = "Search";

const KINDS = [
  "pods",
  "deployments",
  "statefulsets",
  "daemonsets",
  "services",
  "endpointslices",
  "nodes",
  "namespaces",
];
const FIELDS = [
  ["kind", "Kind", { placeholder: "pods", list: "kinds", "aria-keyshortcuts": "/" }],
  ["namespace", "Namespace", { placeholder: "all" }],
  ["name", "Name", { placeholder: "any" }],
  ["image", "Image", { placeholder: "such as shop/web:2.4" }],
  ["labels", "Labels", { placeholder: "such as app=web,tier!=db" }],
  ["fields", "Fields", { placeholder: "such as status.phase=Pending" }],
  ["members", "Members", { placeholder: "all, or names with commas" }],
  ["memberLabels", "Member labels", { placeholder: "such as env=prod" }],
];
const SWITCHES = [
  ["unhealthy", "Only unhealthy"],
  ["wide", "More columns"],
];

export function open(params) {
  const results = h("section", { class: "card", "aria-label": "Results" });
  let rows = new Map();
  let latest = null;

  function receive(news, first) {
    if (first) rows.clear();
    const keys = news.order ?? [...rows.keys()];
    const changed = new Map(Object.entries(news.changed));
    rows = new Map(keys.map((key) => [key, changed.get(key) ?? rows.get(key)]));
    latest = news;
  }

  function draw(live) {
    const gaps = new Map(Object.entries(latest.gaps));
    const doubt = (member) => (live ? gaps.get(member) : "may have changed since");
    const body = [...rows].map(([key, found]) => resultRow(key, found, doubt(found.member)));
    update(
      results,
      h("h2", {}, tally(latest, rows.size)),
      gapsNotice([...gaps]),
      rows.size > 0 && table("Objects", ["MEMBER", ...latest.headers, ""], body),
    );
  }

  const element = h(
    "div",
    { class: "stack" },
    h("h1", {}, "Search the inventory"),
    form(params),
    results,
  );
  return {
    title: `${label}: ${Object.values(params).join(" ") || "pods"}`,
    element,
    receive,
    draw,
  };
}

function form(params) {
  const field = ([name, text, more]) =>
    h(
      "label",
      {},
      text,
      h("input", { id: name, name, value: params[name], spellcheck: "false", ...more }),
    );
  const onchange = (event) => event.target.form.requestSubmit();
  const toggle = ([name, text]) =>
    h(
      "label",
      {},
      h("input", { type: "checkbox", id: name, name, checked: name in params, onchange }),
      text,
    );
  return h(
    "form",
    { class: "card", role: "search", autocomplete: "off", onsubmit },
    h("div", { class: "fields" }, FIELDS.map(field)),
    h(
      "datalist",
      { id: "kinds" },
      KINDS.map((value) => h("option", { value })),
    ),
    h(
      "div",
      { class: "actions" },
      SWITCHES.map(toggle),
      h("button", { id: "find", class: "primary" }, "Search"),
    ),
  );
}

function onsubmit(event) {
  event.preventDefault();
  const values = [...new FormData(event.target)].map(([name, value]) => [name, value.trim()]);
  const link = linkTo("search", Object.fromEntries(values));
  if (link === location.hash) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = link;
}

function tally({ total, following }, shown) {
  const first = `Showing the first ${number(shown)}`;
  if (!following)
    return `${first} of at least ${number(total)}: too many to keep live. Narrow the search.`;
  if (total > shown)
    return `${first} of ${count(total, "object")}. Narrow the search to see the rest.`;
  return total ? count(total, "object") : "Nothing matches";
}

function resultRow(key, { member, cells, unhealthy }, doubt) {
  const where = [memberLink(member), doubt && staleTag(`${member} ${doubt}`)];
  const health = unhealthy && badge("warn", "Unhealthy");
  return row(key, [where, ...cells, health], { class: doubt && "stale" });
}
