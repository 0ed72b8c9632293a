// Builds and updates the page. A string only ever becomes a text node, never markup.

export function h(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (isPresent(value)) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...nodesOf(children));
  return element;
}

// Makes `parent` look like `children` while keeping the nodes that it has, and with them focus,
// selection and scroll position. Nodes are paired by `data-key`, or else in order. A kept node
// keeps its first listeners.
export function update(parent, ...children) {
  const hadFocus = parent.contains(document.activeElement);
  updateChildren(parent, nodesOf(children));
  if (hadFocus && !parent.contains(document.activeElement)) {
    parent.tabIndex = -1;
    parent.focus({ preventScroll: true });
  }
}

const isPresent = (value) => value !== null && value !== undefined && value !== false;
const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

function nodesOf(children) {
  const present = children.flat(Infinity).filter((child) => isPresent(child) && child !== "");
  return present.map((child) => (child instanceof Node ? child : new Text(child)));
}

function updateChildren(parent, wanted) {
  const spare = Map.groupBy(parent.childNodes, identity);
  const nodes = wanted.map((node) => updated(spare.get(identity(node))?.shift(), node));
  for (const node of [...spare.values()].flat()) node.remove();

  // Moving a node takes its focus away, so the others move around that one.
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function updated(old, wanted) {
  if (!old) return wanted;
  if (old.isEqualNode(wanted)) return old;
  if (old instanceof Text) {
    old.data = wanted.data;
    return old;
  }
  for (const name of old.getAttributeNames()) {
    // Whether a <details> is open is the reader's choice.
    if (name !== "open" && !wanted.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) old.setAttribute(name, value);
  updateChildren(old, [...wanted.childNodes]);
  return old;
}
