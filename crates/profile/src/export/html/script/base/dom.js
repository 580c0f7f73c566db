// Builds elements. Strings only ever become text nodes or attribute values, never markup.

/** @typedef {Node | string | false | null | undefined} Content */
/** @typedef {Content | Content[]} Child */
/** @typedef {Record<string, string | number | false | undefined | ((event: any) => void)>} Attributes */

// These are invisible, or reorder the text around them.
const MISLEADING = /(?![\t\n])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;

/** @param {string} text */
const visible = (text) => text.replace(MISLEADING, (letter) => `\\u{${letter.charCodeAt(0).toString(16)}}`);

/** @type {(children: Child[]) => (Node | string)[]} */
const present = (children) =>
  children.flat().flatMap((child) => (child ? [typeof child === "string" ? visible(child) : child] : []));

/** @type {(parent: Element, ...children: Child[]) => void} */
export const refill = (parent, ...children) => parent.replaceChildren(...present(children));

/** @type {<E extends Element>(element: E, attributes: Attributes, children: Child[]) => E} */
const fill = (element, attributes, children) => {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.replace(/^on/, ""), value);
    else if (value !== undefined && value !== false) element.setAttribute(name, String(value));
  }
  refill(element, ...children);
  return element;
};

/** @type {<T extends keyof HTMLElementTagNameMap>(tag: T, with_?: Attributes, ...children: Child[]) => HTMLElementTagNameMap[T]} */
export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

/** @type {(tag: string, attributes: Attributes, ...children: Child[]) => SVGElement} */
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @param {string} id An element of body.html. */
export const fixed = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string | false | undefined} text */
export const quiet = (text) => text && html("span", { class: "quiet" }, text);

/** @param {string | false | undefined} text */
export const code = (text) => text && html("code", {}, text);

/** @param {...Child} children */
export const remark = (...children) => html("p", { class: "quiet small" }, ...children);

/** @param {...Child} children */
export const line = (...children) => html("div", { class: "line" }, ...children);

/** @param {...Child} children */
export const card = (...children) => html("div", { class: "card" }, ...children);

/** @param {string} text */
export const figure = (text) => html("span", { class: "cost" }, text);

/** @type {(href: string, ...children: Child[]) => HTMLAnchorElement} */
export const link = (href, ...children) => html("a", { href }, ...children);

/** @type {(text: string, onclick: () => void) => HTMLButtonElement} */
export const button = (text, onclick) => html("button", { type: "button", onclick }, text);

/** @type {(parts: (string | false | undefined)[], separator?: string) => string} */
export const joined = (parts, separator = " · ") => parts.filter((part) => part).join(separator);

/**
 * Nothing if it would be empty.
 * @type {(id: string, heading: string, ...children: Child[]) => HTMLElement | undefined}
 */
export const section = (id, heading, ...children) => {
  if (present(children).length === 0) return undefined;
  const title = html("h2", { id: `${id}-heading`, tabindex: -1 }, heading);
  return html("section", { id, "aria-labelledby": title.id }, title, ...children);
};

/**
 * Puts the first items in a container. Gives a button that adds more and focuses the first of those, if there are any.
 * @template T
 * @param {Element} container
 * @param {T[]} items
 * @param {number} first
 * @param {(item: T, index: number) => Element} build
 */
export function fillInPages(container, items, first, build) {
  const PAGE = 200;
  let shown = Math.min(first, items.length);
  const label = () => `Show more (${(items.length - shown).toLocaleString("en-US")} left)`;
  refill(container, items.slice(0, shown).map(build));
  if (shown === items.length) return undefined;
  const more = button(label(), () => {
    const added = items.slice(shown, shown + PAGE).map((item, index) => build(item, shown + index));
    shown += added.length;
    container.append(...added);
    added[0].querySelector("a")?.focus();
    more.textContent = label();
    more.hidden = shown === items.length;
  });
  more.className = "more";
  return more;
}
