// How a delivery stands on members and objects. The other end of feeds/polling.py is here too.

import { h } from "./dom.js";
import { badge, count, mark, number } from "./parts.js";

// Trouble first.
const TONES = new Map([
  ["Failed", "bad"],
  ["Conflict", "bad"],
  ["Contested", "bad"],
  ["Orphaned", "warn"],
  ["Paused", "warn"],
  ["Progressing", "busy"],
  ["Removing", "busy"],
  ["Deleting", "busy"],
  ["Waiting", "idle"],
  ["Custom", "idle"],
  ["LeftBehind", "idle"],
  ["Released", "idle"],
  ["Ready", "good"],
]);
const ORDER = [...TONES.keys()];
const CELLS = 20;

const toneOf = (state, live) => (live && TONES.get(state)) || "unknown";
export const rank = (state) => ORDER.indexOf(state);
export const deliveryBadge = (state, live) =>
  badge(toneOf(state, live), live ? state : `Was ${state}`);

export function catchUp(known, { changed, gone }, first) {
  if (first) known.clear();
  for (const key of gone) known.delete(key);
  for (const [key, value] of Object.entries(changed)) known.set(key, value);
}

const ranked = (states) =>
  Object.entries(states).sort(([one], [other]) => rank(other) - rank(one));
const wordsOf = ([state, members]) => `${number(members)} ${state}`;

export const tally = (states, live) =>
  ranked(states).map((share) => badge(toneOf(share[0], live), wordsOf(share)));

// `states` counts members. Every state gets a cell, so one failure in a thousand still shows.
export function progress(states, live) {
  const shares = ranked(states);
  const total = shares.reduce((sum, [, members]) => sum + members, 0);
  const cells = shares.map(([state, members]) =>
    Array.from({ length: Math.max(1, Math.round((members / total) * CELLS)) }, () =>
      mark(toneOf(state, live)),
    ),
  );
  const label = `${count(total, "member")}: ${shares.map(wordsOf).join(", ")}`;
  return h(
    "div",
    { class: "shares" },
    h("span", { class: "cells", role: "img", "aria-label": label }, cells),
    tally(states, live),
  );
}
