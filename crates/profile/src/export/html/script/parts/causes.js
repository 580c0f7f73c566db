// The causes of late calls as a list, each beside the times at which it came.

/** @import { Cause, Entry } from "../model.js" */
import { code, figure, fillInPages, html, joined, link, quiet, remark, section } from "../base/dom.js";
import { causeAddress, described, entryAddress, profile } from "../base/profile.js";
import { capital, cost, count, counted, percent, plural, sumOf } from "../base/units.js";
import { momentStrip, runAxis } from "../charts/moments.js";

const FIRST_CAUSES = 6;
const MOST_SUMMARIES = 3;

/** @type {(entry: Entry, calls: number) => string} */
export const shareOfCalls = (entry, calls) =>
  `${count(calls)} of ${counted(entry.calls, entry.noun)} (${percent(calls, entry.calls)})`;

/**
 * What is slow, and how often.
 * @type {(entry: Entry, isNamed: boolean) => HTMLElement}
 */
const lateSummary = (entry, isNamed) => {
  const causes = entry.causes ?? [];
  const calls = sumOf(causes, (cause) => cause.calls);
  const threshold = entry.late?.threshold ?? Infinity;
  // A threshold follows the median, so it may have risen past calls that were late in their day.
  const over = causes.every((cause) => cause.max > threshold) && `over ${cost(threshold, entry.unit)}`;
  const late = joined([`${shareOfCalls(entry, calls)} ${calls === 1 ? "was" : "were"} late`, over], ", ");
  const usual = `The median is ${cost(entry.p50, entry.unit)}.`;
  return html("p", {}, isNamed && [link(entryAddress(entry), entry.label), ": "], `${late}. ${usual}`);
};

/** @param {Entry} entry */
const isEverNested = (entry) => entry.worst.some((call) => call.path.length > 1);

/** @type {(entry: Entry, cause: Cause, isNamed: boolean) => HTMLElement} */
const causeRow = (entry, cause, isNamed) => {
  const calls = joined([counted(cause.calls, entry.late_noun), isNamed && entry.label], " of ");
  const bound = cause.calls > 1 && `${cause.worst ? "max" : "none over"} ${cost(cause.max, entry.unit)}`;
  const example = cause.worst && described(cause.worst);
  const figures = quiet(joined([calls, entry.background && "in the background", bound], ", ") + (example ? ": " : ""));
  const words = html(
    "div",
    {},
    link(causeAddress(entry, cause), capital(cause.why)),
    html("p", { class: "small" }, figures, code(example)),
  );
  return html("li", { class: "row cause" }, figure(cost(cause.total, entry.unit)), words, momentStrip(entry, cause));
};

/**
 * @param {Entry[]} entries
 * @param {{isNamed: boolean}} options Whether the rows name their functions.
 */
export function causesSection(entries, { isNamed }) {
  const rows = entries
    .flatMap((entry) => (entry.causes ?? []).map((cause) => ({ entry, cause })))
    .sort((a, b) => Number(a.entry.background ?? 0) - Number(b.entry.background ?? 0) || b.cause.total - a.cause.total);
  if (rows.length === 0) return undefined;
  const late = [...new Set(rows.map(({ entry }) => entry))];
  const noun = late.every((entry) => entry.late_noun === late[0].late_noun) ? late[0].late_noun : "late call";
  const calls = sumOf(rows, ({ cause }) => cause.calls);
  const hasMoments = rows.some(({ cause }) => cause.moments);
  const list = html("ol", { class: "rows" });
  const namesEach = isNamed && late.length > 1;
  const more = fillInPages(list, rows, FIRST_CAUSES, ({ entry, cause }) => causeRow(entry, cause, namesEach));
  const when = html("div", {}, quiet("when in the run, and how costly"), runAxis());
  const head = html("div", { class: "cause head small" }, quiet("total"), quiet("cause"), hasMoments && when);
  return section(
    "causes",
    `${rows.length === 1 ? "Cause" : "Causes"} of ${counted(calls, noun)}`,
    late.slice(0, MOST_SUMMARIES).map((entry) => lateSummary(entry, isNamed)),
    html("div", { class: hasMoments ? "card causes timed" : "card causes" }, head, list),
    more,
    late.some(isEverNested) &&
      late.length > 1 &&
      remark("Where one profiled function calls another, a delay counts under both."),
    profile.window !== null && remark(`These ${plural(noun)} are of the whole run. Only worst calls expire.`),
  );
}
