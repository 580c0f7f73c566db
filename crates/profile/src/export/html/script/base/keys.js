// A chart or a table is one stop for Tab, and the arrow keys move inside it.

/** @typedef {(items: HTMLElement[], index: number, key: string) => HTMLElement | undefined} Mover */

/** @type {Mover} */
const inOrder = (items, index, key) => {
  if (key === "Home") return items[0];
  if (key === "End") return items.at(-1);
  return items[key === "ArrowLeft" || key === "ArrowUp" ? index - 1 : index + 1];
};

/**
 * The items are the elements with a `tabindex`. At first, one of them must have 0 and the others -1.
 * @template {HTMLElement} E
 * @param {E} container
 * @param {Mover} [move]
 */
export function withArrowKeys(container, move = inOrder) {
  const items = () => /** @type {HTMLElement[]} */ ([...container.querySelectorAll("[tabindex]")]);
  container.addEventListener("focusin", (event) => {
    const all = items();
    if (!all.some((item) => item === event.target)) return;
    for (const item of all) item.tabIndex = item === event.target ? 0 : -1;
  });
  container.addEventListener("keydown", (event) => {
    if (!/^(Arrow|Home$|End$)/.test(event.key) || event.altKey || event.metaKey || event.ctrlKey) return;
    const all = items();
    const index = all.indexOf(/** @type {HTMLElement} */ (event.target));
    if (index < 0) return;
    event.preventDefault();
    move(all, index, event.key)?.focus();
  });
  return container;
}

/** @param {number} index */
export const tabStop = (index) => (index === 0 ? 0 : -1);
