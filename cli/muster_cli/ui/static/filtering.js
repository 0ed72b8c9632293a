// The field that "/" goes to, and what its words match.

import { h } from "./dom.js";

export function filterField(label, placeholder, value, onText) {
  return h("input", {
    type: "search",
    value,
    placeholder,
    "aria-label": label,
    "aria-keyshortcuts": "/",
    oninput: (event) => onText(event.target.value),
  });
}

export function matches(text, facts) {
  const about = facts.join(" ").toLowerCase();
  const words = text.toLowerCase().split(/\s+/);
  return words.every((word) => about.includes(word));
}
