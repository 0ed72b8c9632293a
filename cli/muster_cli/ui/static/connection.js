// Says whether what the page shows is current.

import { h, update } from "./dom.js";
import { badge, sentence } from "./parts.js";

const OLD = "Anything below is the last that was known, and may no longer be true.";
const STATES = {
  connecting: { pulse: ["idle", "Connecting"] },
  message: { pulse: ["good", "Live"] },
  end: { pulse: ["idle", "Not live"] },
  interrupted: { pulse: ["bad", "Reconnecting"], title: "The hub is out of reach", advice: OLD },
  lost: {
    pulse: ["bad", "Reconnecting"],
    title: "muster ui does not answer",
    advice: `${OLD} If it has stopped, start it again and open the address that it prints.`,
  },
  locked: {
    pulse: ["bad", "Locked"],
    title: "This browser has no valid token",
    advice: "Open the address that muster ui printed. Each run has a new one.",
  },
  refused: { pulse: ["bad", "Not live"], title: "The hub refused this" },
};

export function showConnection(state, cause) {
  const { pulse, title, advice } = STATES[state];
  update(document.querySelector("#pulse"), badge(...pulse));
  update(
    document.querySelector("#banner"),
    title && [h("strong", {}, title), advice && h("p", {}, advice)],
    title && cause && h("p", {}, sentence(cause)),
  );
  document.body.classList.toggle("outdated", Boolean(title));
}
