// The table of the functions that were called, with its search.

/** @import { Entry } from "../model.js" */
import { addressWith, chosen } from "../base/address.js";
import { card, fillInPages, html, joined, quiet, refill, remark, section } from "../base/dom.js";
import { tabStop, withArrowKeys } from "../base/keys.js";
import { amend, follow } from "../base/navigation.js";
import { calledEntries, profile } from "../base/profile.js";
import { capital, cost, count, counted, plural, time } from "../base/units.js";
import { addressesKeepingZoom, ownSamples } from "../charts/call-tree.js";
import { tableRow } from "./table.js";

/** @typedef {{key: string, title: string, value: (entry: Entry) => number, text: (entry: Entry) => string, hasUnit?: true}} Column */

const FIRST_FUNCTIONS = 15;
const MOST_NEVER_CALLED = 6;
/** @type {Record<string, string>} */
const KIND_NOUNS = { hook: "function", frame: "frame", stall: "loop", span: "span" };

/** @param {Entry} entry */
export const kindNoun = (entry) => KIND_NOUNS[entry.kind];

/** @param {(entry: Entry) => string} word */
const sharedWord = (word) => (new Set(calledEntries.map(word)).size === 1 ? word(calledEntries[0]) : undefined);

export const searchText = () => (chosen("search") ?? "").trim().toLowerCase();

/** @type {(key: "total" | "p50" | "p99" | "max") => Column} */
const costColumn = (key) => ({
  key,
  title: key,
  hasUnit: true,
  value: (entry) => entry[key],
  text: (entry) =>
    entry.measured ? (entry.rivalled && key === "total" ? "~" : "") + cost(entry[key], entry.unit) : "–",
});

/** @type {(key: string, title: string, value: (entry: Entry) => number) => Column} */
const countColumn = (key, title, value) => ({ key, title, value, text: (entry) => count(value(entry)) });

/** Those that have something to show. */
function figureColumns() {
  const isMeasured = calledEntries.some((entry) => entry.measured);
  const hasCallees = calledEntries.some((entry) => entry.kind === "hook" || entry.kind === "frame");
  const samples = profile.tree.sampled && ownSamples();
  /** @type {Column} */
  const self = {
    key: "self",
    title: "self",
    value: (entry) => entry.self,
    text: (entry) => (entry.measured ? time(entry.self) : "–"),
  };
  const late = countColumn("late", "late", (entry) => entry.late?.calls ?? 0);
  const columns = [
    countColumn("calls", plural(sharedWord((entry) => entry.noun) ?? "call"), (entry) => entry.calls),
    calledEntries.some((entry) => entry.late?.calls) && {
      ...late,
      text: (/** @type {Entry} */ entry) => (entry.late ? late.text(entry) : "–"),
    },
    samples && countColumn("samples", "own samples", (entry) => samples.get(entry.id) ?? 0),
    isMeasured && costColumn("total"),
    isMeasured && hasCallees && self,
    ...(isMeasured ? [costColumn("p50"), costColumn("p99"), costColumn("max")] : []),
  ];
  return columns.filter((column) => column !== false);
}

/**
 * Largest first. Costs in different units can't be compared, so times come first and each other unit follows by itself.
 * @type {(entries: Entry[], column: Column) => Entry[]}
 */
const rankedBy = (entries, column) => {
  const unit = (/** @type {Entry} */ entry) => (column.hasUnit && entry.unit !== "ns" ? entry.unit : "");
  return entries.toSorted(
    (a, b) =>
      Number(a.background ?? 0) - Number(b.background ?? 0) ||
      Number(unit(a) > unit(b)) - Number(unit(a) < unit(b)) ||
      column.value(b) - column.value(a),
  );
};

/** @param {Entry[]} entries */
export const costliestFirst = (entries) => rankedBy(entries, costColumn("max"));

/** Nobody asked for a callee or a wait by name, so those are left out. */
function neverCalled() {
  const names = profile.functions
    .filter((entry) => !entry.role && entry.calls === 0 && !entry.measured)
    .map((entry) => entry.label);
  const others = names.length > MOST_NEVER_CALLED && counted(names.length - MOST_NEVER_CALLED, "other");
  return (
    names.length > 0 &&
    remark(`No call was seen of ${joined([names.slice(0, MOST_NEVER_CALLED).join(", "), others], " and ")}.`)
  );
}

/** @type {(noun: string, body: HTMLElement) => HTMLInputElement} */
const searchBox = (noun, body) => {
  const box = html("input", {
    id: "search",
    type: "search",
    placeholder: "Search ( / )",
    "aria-label": `Search the ${plural(noun)}`,
    "data-key": "search",
    oninput: () => {
      amend(addressWith({ search: box.value || undefined }));
      // The matches start right under the box.
      if (box.getBoundingClientRect().bottom > window.innerHeight / 2) box.closest("section")?.scrollIntoView();
    },
    onkeydown: (/** @type {KeyboardEvent} */ event) => {
      if (event.key !== "Enter" && event.key !== "ArrowDown") return;
      event.preventDefault();
      body.querySelector("a")?.focus();
      if (event.key === "Enter") body.querySelector("a")?.click();
    },
  });
  return box;
};

/** @type {(key: string, title: string, sort: {key: string, isReversed: boolean}) => HTMLElement} */
const sortHeading = (key, title, sort) => {
  const isSorted = key === sort.key;
  const isDescending = (key === "name") === sort.isReversed;
  const onclick = () => {
    amend(addressWith({ sort: key, reversed: isSorted && !sort.isReversed ? 1 : undefined }));
    document.getElementById(`sort-${key}`)?.focus();
  };
  const text = title + (isSorted ? (isDescending ? " ▾" : " ▴") : "");
  const sorter = html("button", { type: "button", id: `sort-${key}`, tabindex: isSorted ? 0 : -1, onclick }, text);
  return html("th", { scope: "col", "aria-sort": isSorted && (isDescending ? "descending" : "ascending") }, sorter);
};

export function functionsSection() {
  if (calledEntries.length === 0)
    return section("functions", "No calls", html("p", {}, "Nothing that was profiled ran."), neverCalled());
  const noun = sharedWord(kindNoun) ?? "function";
  const columns = figureColumns();
  const headings = [noun, ...columns.map((column) => column.title)];
  const head = withArrowKeys(html("tr"));
  const body = withArrowKeys(html("tbody"));
  const foot = html("div");
  const status = html("p", { class: "quiet small", role: "status" });
  const search = searchBox(noun, body);
  follow(() => {
    const wanted = chosen("sort") ?? profile.sort;
    const column = columns.find(({ key }) => key === wanted) ?? columns[columns.length - 1];
    const sort = { key: wanted === "name" ? wanted : column.key, isReversed: chosen("reversed") !== undefined };
    const query = searchText();
    const matching = calledEntries.filter((entry) => entry.label.toLowerCase().includes(query));
    const ranked =
      sort.key === "name" ? matching.sort((a, b) => a.label.localeCompare(b.label)) : rankedBy(matching, column);
    const addressOf = addressesKeepingZoom();
    /** @type {(entry: Entry, index: number) => HTMLElement} */
    const row = (entry, index) => {
      const name = html("a", { href: addressOf(entry), tabindex: tabStop(index) }, entry.label);
      const role = joined([
        entry.role,
        entry.background && "background",
        entry.sampler !== "wall" && `by ${entry.sampler}`,
      ]);
      return tableRow(headings, [
        html("span", { class: "line" }, name, quiet(role)),
        ...columns.map(({ text }) => text(entry)),
      ]);
    };
    search.value = chosen("search") ?? "";
    refill(
      head,
      sortHeading("name", noun, sort),
      columns.map(({ key, title }) => sortHeading(key, title, sort)),
    );
    refill(foot, fillInPages(body, sort.isReversed ? ranked.reverse() : ranked, FIRST_FUNCTIONS, row));
    refill(status, query && (ranked.length > 0 ? counted(ranked.length, "match") : `No ${noun} matches “${query}”.`));
  });
  const isRivalled = calledEntries.some((entry) => entry.rivalled);
  return section(
    "functions",
    capital(plural(noun)),
    search,
    card(html("table", { class: "sortable" }, html("thead", {}, head), body), foot, status),
    isRivalled &&
      remark("A ~ marks a time that the cost of timing rivals. For a truer one, profile fewer tiny functions."),
    neverCalled(),
  );
}
