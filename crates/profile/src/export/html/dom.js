// Builds elements. Strings only ever become text nodes or attribute values, never markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== undefined && value !== false) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child));
  return node;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const byId = (id) => document.getElementById(id);

export const quiet = (text) => text && html("span", { class: "quiet" }, text);

export const link = (text, onclick) => html("button", { type: "button", class: "link", onclick }, text);

export function simpleTable(headings, rows) {
  const row = (tag, cells) => html("tr", {}, ...cells.map((cell) => html(tag, {}, cell)));
  return html(
    "div",
    { class: "scrolls" },
    html("table", {}, row("th", headings), ...rows.map((cells) => row("td", cells))),
  );
}

// A box in a flame graph or a timeline. Its place is given in fractions of the width, and its colour by its name.
export function box(tag, { name, left, width, depth }, attributes) {
  const hue = 12 + ([...name].reduce((hash, letter) => (hash * 31 + letter.codePointAt(0)) % 9973, 7) % 42);
  const style = `left:${left * 100}%;width:max(1px,${width * 100}%);top:${depth * 22}px;--hue:${hue}`;
  return html(tag, { class: "box", style, ...attributes }, name);
}
