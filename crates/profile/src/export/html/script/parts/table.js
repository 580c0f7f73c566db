// Tables that stay whole on a narrow screen, where each row folds and its cells show their labels.

/** @import { Content } from "../base/dom.js" */
import { fillInPages, html } from "../base/dom.js";

const FIRST_ROWS = 10;

/** @type {(headings: string[], cells: Content[]) => HTMLElement} */
export const tableRow = (headings, [first, ...rest]) =>
  html(
    "tr",
    {},
    html("th", { scope: "row" }, first),
    rest.map((cell, index) => html("td", { "data-label": headings[index + 1] }, cell)),
  );

/**
 * The first column is text, and the others are figures.
 * @template T
 * @param {string[]} headings
 * @param {T[]} items
 * @param {(item: T) => Content[]} cells
 */
export function table(headings, items, cells) {
  if (items.length === 0) return undefined;
  const head = html(
    "tr",
    {},
    headings.map((heading) => html("th", { scope: "col" }, heading)),
  );
  const body = html("tbody");
  const more = fillInPages(body, items, FIRST_ROWS, (item) => tableRow(headings, cells(item)));
  return html("div", {}, html("table", {}, html("thead", {}, head), body), more);
}

/** @param {[label: string, value: Content][]} facts Those with no value are left out. */
export function factList(facts) {
  const known = facts.filter(([, value]) => value);
  const rows = known.flatMap(([label, value]) => [html("dt", {}, label), html("dd", {}, value)]);
  return known.length > 0 && html("dl", { class: "facts" }, rows);
}
