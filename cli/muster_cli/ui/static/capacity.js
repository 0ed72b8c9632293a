// Bars of what is requested out of what is allocatable.

import { h } from "./dom.js";
import { muted } from "./parts.js";

const TIGHT_PERCENT = 90;
const NAMES = new Map([
  ["cpu", "CPU"],
  ["memory", "Memory"],
  ["pods", "Pods"],
]);

export const nameOf = (bar) => NAMES.get(bar.resource) ?? bar.resource;
const amounts = (bar) => `${bar.requested} of ${bar.allocatable}`;

export function meter(bar) {
  if (!bar || bar.percent === null) return muted("–");
  const label = `${nameOf(bar)}: ${amounts(bar)} requested`;
  return h(
    "span",
    { class: bar.percent >= TIGHT_PERCENT ? "meter tight" : "meter", title: label },
    h("progress", { max: 100, value: bar.percent, role: "meter", "aria-label": label }),
    h("span", {}, `${bar.percent}%`),
  );
}

export function gauges(bars) {
  const offered = bars?.filter((bar) => bar.percent !== null);
  if (!offered?.length) return muted(bars ? "Nothing is allocatable." : "Not reported yet.");
  return h("div", { class: "gauges" }, offered.map(gauge));
}

function gauge(bar) {
  return h(
    "div",
    { "data-key": bar.resource },
    h("strong", {}, nameOf(bar)),
    meter(bar),
    muted(`${amounts(bar)} requested · ${bar.free} free`),
  );
}
