// One bundle: every member, and the objects of a chosen member or of failing ones.

import { catchUp, deliveryBadge, progress, rank } from "../deliveries.js";
import { h, update } from "../dom.js";
import { filterField, matches } from "../filtering.js";
import { linkTo } from "../links.js";
import { pager } from "../paging.js";
import { count, listCard, memberLink, muted, number, row, staleTag, table } from "../parts.js";

// Few enough to keep the members below them within reach.
const OBJECTS_PAGE = 20;
const NOWHERE = "No member is chosen by a bundle of this name, or holds one.";

export function open({ name = "", member: chosen = "", text = "" }) {
  const [members, objects] = [new Map(), new Map()];
  const [memberList, objectList] = [pager("member"), pager("object", OBJECTS_PAGE)];
  const [glance, objectsHeading] = [h("div", { class: "card" }), h("div", { class: "spread" })];
  const objectsCard = h("section", { class: "card", hidden: true });
  objectsCard.append(objectsHeading, objectList.element);
  const link = (member) => linkTo("bundle", { name, member, text });
  let live = null;

  function refilter(words) {
    text = words;
    history.replaceState(null, "", link(chosen));
    memberList.rewind();
    if (live !== null) draw(live);
  }

  function memberRow({ member, stage, revision, state, message, stale }) {
    const choose = h("a", { href: link(member), "aria-current": member === chosen && "true" });
    choose.append(member);
    return row(member, [
      [choose, stale && doubt(member)],
      stage || "–",
      number(revision),
      deliveryBadge(state, live),
      message,
    ]);
  }

  function objectRow({ member, object, state, message, stale }) {
    const where = [memberLink(member), stale && doubt(member)];
    return row(`${member} ${object}`, [where, object, deliveryBadge(state, live), message]);
  }

  function drawMembers(all) {
    const found = all.filter((m) =>
      matches(text, [m.member, m.stage, m.state, m.message, m.stale ? "stale" : ""]),
    );
    const headers = ["Member", "Stage", "Revision", "State", "Message"];
    memberList.show(found.sort(troubleFirst), all.length, (shown) =>
      table("Members", headers, shown.map(memberRow)),
    );
  }

  function drawObjects(failing) {
    const all = [...objects.values()].sort(troubleFirst);
    const covered = new Set(all.map(({ member }) => member)).size;
    const whose = chosen || `${number(covered)} of ${count(failing, "failing member")}`;
    objectsCard.hidden = !chosen && !all.length;
    update(
      objectsHeading,
      h("h2", {}, `Objects on ${whose}`),
      chosen
        ? h("a", { href: link("") }, "Show those of failing members")
        : muted("Choose a member below to see its objects."),
    );
    objectList.show(all, all.length, (shown) =>
      table("Objects", ["Member", "Object", "State", "Message"], shown.map(objectRow)),
    );
  }

  function draw(isLive) {
    live = isLive;
    const all = [...members.values()];
    const states = {};
    for (const { state } of all) states[state] = (states[state] ?? 0) + 1;
    update(glance, all.length ? progress(states, live) : muted(NOWHERE));
    drawObjects(states.Failed ?? 0);
    drawMembers(all);
  }

  function receive(news, first) {
    catchUp(members, news.members, first);
    catchUp(objects, news.objects, first);
  }

  const field = filterField("Filter members", "Filter by name, stage or state", text, refilter);
  const element = h(
    "div",
    { class: "stack" },
    h("h1", {}, `Bundle ${name}`),
    glance,
    objectsCard,
    listCard("Members", field, memberList.element),
  );
  return { title: `Bundle ${name}`, element, receive, draw };
}

const doubt = (member) => staleTag(`This is the last that the hub heard from ${member}`);
const place = ({ member, object = "" }) => `${member} ${object}`;
const troubleFirst = (one, other) =>
  rank(one.state) - rank(other.state) || (place(one) < place(other) ? -1 : 1);
