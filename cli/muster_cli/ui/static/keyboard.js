// "/" goes to the view's main field, and the arrow keys move between the rows of a table.

const NEIGHBOURS = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" };

export function onKey(event) {
  const { key, target } = event;
  if (
    event.ctrlKey ||
    event.metaKey ||
    event.altKey ||
    target.matches("input:not([type=checkbox])")
  )
    return;
  const next =
    key === "/"
      ? document.querySelector("[aria-keyshortcuts='/']")
      : target.closest("tbody tr")?.[NEIGHBOURS[key]]?.querySelector("a");
  if (!next) return;
  event.preventDefault();
  next.focus();
}
