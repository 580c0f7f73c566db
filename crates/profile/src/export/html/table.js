import { byId, html, link } from "./dom.js";
import { cost, count, time } from "./units.js";

const MOST_ROWS = 200;
const COLUMNS = ["name", "calls", "total", "self", "p50", "p99", "max"];

function figure(entry, column) {
  if (column === "calls") return count(entry.calls);
  if (!entry.measured) return "–";
  return column === "self"
    ? time(entry.self)
    : (entry.rivalled && column === "total" ? "~" : "") + cost(entry[column], entry.unit);
}

export const ranked = (functions, column) =>
  functions.toSorted((a, b) => (column === "name" ? a.label.localeCompare(b.label) : b[column] - a[column]));

// Draws the table, and gives focus back to the control that had it.
export function drawTable(functions, { column, isReversed, query, selected }, { sortBy, select }) {
  const matching = ranked(functions, column).filter((entry) => entry.label.toLowerCase().includes(query));
  if (isReversed) matching.reverse();
  const heading = (name) => {
    const isDescending = (name === "name") === isReversed;
    const text = name + (name === column ? (isDescending ? " ▾" : " ▴") : "");
    const button = html(
      "button",
      { type: "button", class: "sorter", id: `sort-${name}`, onclick: () => sortBy(name) },
      text,
    );
    return html("th", { "aria-sort": name === column && (isDescending ? "descending" : "ascending") }, button);
  };
  const row = (entry) => {
    const name = link(entry.label, () => select(entry));
    name.id = `function-${entry.id}`;
    const cells = [name, ...COLUMNS.slice(1).map((column) => figure(entry, column))];
    return html("tr", { "aria-current": entry === selected && "true" }, ...cells.map((cell) => html("td", {}, cell)));
  };
  const focused = byId("functions").contains(document.activeElement) && document.activeElement.id;
  byId("functions").replaceChildren(
    html("thead", {}, html("tr", {}, COLUMNS.map(heading))),
    html("tbody", {}, matching.slice(0, MOST_ROWS).map(row)),
  );
  if (focused) byId(focused)?.focus();
  const hidden = matching.length - MOST_ROWS;
  byId("more").textContent =
    hidden > 0
      ? `Search or sort to see the other ${count(hidden)}.`
      : matching.length === 0
        ? "No function matches."
        : "";
}
