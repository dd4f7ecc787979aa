// The keyboard's focus never falls back to the top of the page, whatever is redrawn, hidden or disabled.

const CONTROLS = "button, input, select, summary, [tabindex='0']";

const isUsable = (node) =>
  node?.isConnected &&
  !node.disabled &&
  node.getClientRects().length > 0 &&
  !node.closest("details:not([open]) > :not(summary)");

/** A function that later finds the control, or the one that was drawn in its place. */
export function bookmark(node) {
  const [home, key] = [node.parentElement?.closest("[id]"), node.dataset.key];
  return () => [node, key && home?.querySelector(`[data-key="${CSS.escape(key)}"]`)].find(isUsable);
}

/** If the change takes the focused control away, the focus goes to the nearest one before or after it. */
export function keepingFocus(change) {
  if (!document.activeElement?.matches(":focus-visible")) return change();
  const controls = [...document.querySelectorAll(CONTROLS)];
  const place = controls.indexOf(document.activeElement);
  const bookmarks = controls.map(bookmark);
  change();
  if (document.activeElement !== document.body && isUsable(document.activeElement)) return;
  for (const distance of bookmarks.keys()) {
    const found = bookmarks[place + distance]?.() ?? bookmarks[place - distance]?.();
    if (found) return found.focus();
  }
}

/** Tab goes round inside the panel, where it would else leave for the browser's own controls. */
export function keepTabInside(panel) {
  panel.addEventListener("keydown", (event) => {
    if (event.key !== "Tab") return;
    const controls = [...panel.querySelectorAll(CONTROLS)].filter(isUsable);
    if (event.shiftKey) controls.reverse();
    if (event.target !== controls.at(-1)) return;
    event.preventDefault();
    controls[0].focus();
  });
}
