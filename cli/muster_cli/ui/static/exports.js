// How a multi-cluster service and its exporters stand.

import { badge, number, staleTag } from "./parts.js";

// Trouble first. A service has every entry whose words are not empty.
const TROUBLES = [
  ["bad", ({ exporters }) => !exporters.some(serves) && "No ready endpoints"],
  ["bad", ({ states }) => states.Failed && "Import failed"],
  ["warn", ({ conflict }) => conflict.replaceAll(",", ", ")],
  ["warn", ({ exporters }) => exporters.some((each) => each.withdrawn) && "Withdrawn endpoints"],
  ["warn", ({ warning }) => warning && "Warning"],
];

const serves = ({ ready, withdrawn }) => ready > 0 && !withdrawn;

export function troubleRank(service) {
  const index = TROUBLES.findIndex(([, words]) => words(service));
  return index < 0 ? TROUBLES.length : index;
}

export function verdicts(service) {
  const found = TROUBLES.map(([tone, words]) => [tone, words(service)]).filter(([, text]) => text);
  return found.length ? found : [["good", "Serving"]];
}

export const verdictBadges = (service, live) =>
  verdicts(service).map(([tone, text]) =>
    live ? badge(tone, text) : badge("unknown", `Was: ${text}`),
  );

export function share(exporter, live, prefix = "") {
  const { member, ready, endpoints, withdrawn, gap } = exporter;
  const tone = !serves(exporter) ? "bad" : ready < endpoints ? "warn" : "good";
  const text = `${prefix}${number(ready)}/${number(endpoints)}${withdrawn ? " withdrawn" : ""}`;
  return [badge(live ? tone : "unknown", text), gap && staleTag(`${member} ${gap}`)];
}
