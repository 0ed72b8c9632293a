// Opens the view that the address names, and connects it to its feed.

import { showConnection } from "./connection.js";
import { h, update } from "./dom.js";
import { follow } from "./events.js";
import { onKey } from "./keyboard.js";
import { currentLink, linkTo } from "./links.js";
import { takeTokenFromAddress } from "./token.js";
import { views } from "./views.js";

const main = document.querySelector("main");
const [home] = views.keys();
let current = null;
let following = new AbortController();

function navigate() {
  takeTokenFromAddress();
  const { view, params } = currentLink();
  const name = views.has(view) ? view : home;
  const [before, focused] = [current, document.activeElement.id];
  current = { name, params, page: views.get(name).open(params) };
  document.title = `${current.page.title} · Muster`;
  main.replaceChildren(current.page.element);
  update(document.querySelector("nav"), [...views].map(tab));
  if (before) {
    scrollTo(0, 0);
    ((before.name === name && document.getElementById(focused)) || main).focus({
      preventScroll: true,
    });
  }
  connect();
}

function tab([name, { label }]) {
  return (
    label && h("a", { href: linkTo(name), "aria-current": name === current.name && "page" }, label)
  );
}

function connect() {
  following.abort();
  // A browser allows six connections to one server, so a tab that nobody sees gives its own up.
  if (document.hidden) return;
  following = new AbortController();
  const { name, params, page } = current;
  let first = true;
  let received = false;

  function show(state, cause) {
    showConnection(state, cause);
    if (received) page.draw(state === "message" || state === "end");
  }

  show("connecting");
  follow(`/api/${name}?${new URLSearchParams(params)}`, following.signal, (event, data) => {
    if (event === "hello") {
      first = true;
      update(document.querySelector("#context"), data);
    } else if (event === "message") {
      page.receive(data, first);
      [first, received] = [false, true];
      show(event);
    } else if (event !== "heartbeat") {
      show(event, data);
    }
  });
}

addEventListener("hashchange", navigate);
addEventListener("keydown", onKey);
document.addEventListener("visibilitychange", connect);
navigate();
