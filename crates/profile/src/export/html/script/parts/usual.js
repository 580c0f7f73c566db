// A late call beside the usual one.

/** @import { Call, Entry } from "../model.js" */
/** @import { Child } from "../base/dom.js" */
import { card, code, html, link, quiet, remark, section } from "../base/dom.js";
import { entriesById, entryAddress } from "../base/profile.js";
import { cost, count, plural, time } from "../base/units.js";
import { asPercent } from "../charts/axis.js";
import { table } from "./table.js";

/** @typedef {{label: string, cost: number}} Late */

/** @type {(entry: Entry, late: Late) => HTMLElement} */
const costBars = (entry, late) => {
  const bars = [
    { ...late, kind: "late" },
    { label: `The median ${entry.noun}`, cost: entry.p50, kind: "usual" },
  ];
  const longest = Math.max(late.cost, entry.p50, 1);
  const rows = bars.flatMap((bar) => [
    html("div", { class: "spread" }, html("span", {}, bar.label), html("b", {}, cost(bar.cost, entry.unit))),
    html("i", { class: `bar ${bar.kind}`, style: `width:${asPercent(bar.cost / longest)}` }),
  ]);
  return html("div", {}, rows);
};

/**
 * @param {Entry} entry
 * @param {{heading: string, graph: Child, late: Late, isSampled: boolean}} parts `graph` is of the late calls.
 */
export function besideTheUsual(entry, { heading, graph, late, isSampled }) {
  if (!graph) return undefined;
  const hasUsual = entry.calls - entry.untimed > 1;
  const usual = card(
    html("h3", {}, `Beside the usual ${entry.noun}`),
    costBars(entry, late),
    isSampled && remark(`Usual ${plural(entry.noun)} are timed and never sampled, so they have no stacks.`),
  );
  return section("inside", heading, html("div", { class: hasUsual && "beside" }, card(graph), hasUsual && usual));
}

/** @type {(entry: Entry, call: Call) => HTMLElement | undefined} */
export const calleeTable = (entry, { children, self }) => {
  if (!children) return undefined;
  const hasUsual = entry.calls - entry.untimed > 1;
  const mean = (/** @type {number} */ calls) => (calls < 10 ? String(Number(calls.toFixed(1))) : count(calls));
  const rows = children.map((child) => {
    const callee = entriesById.get(child.id ?? -1);
    const name = callee ? link(entryAddress(callee), callee.label) : code(child.name);
    return [name, time(child.total), count(child.calls), time(child.usual_total), mean(child.usual_calls)];
  });
  if (self !== undefined) rows.push([quiet("its own code"), time(self), "", "", ""]);
  const headings = ["callee", "time", "calls", "usual time", "usual calls"].slice(0, hasUsual ? 5 : 3);
  return card(table(headings, rows, (row) => row.slice(0, headings.length)));
};
