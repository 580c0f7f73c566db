// One cause of a function's late calls.

/** @import { Cause, Entry } from "../model.js" */
/** @import { View } from "../base/navigation.js" */
import { card, code, joined, link, quiet, section } from "../base/dom.js";
import { entryAddress, hasCall, keptAs, keptCalls, timeInRun } from "../base/profile.js";
import { capital, cost, counted, plural } from "../base/units.js";
import { momentChart } from "../charts/moments.js";
import { stackGraph } from "../charts/stack-tree.js";
import { callCards } from "../parts/calls.js";
import { shareOfCalls } from "../parts/causes.js";
import { viewHeading } from "../parts/heading.js";
import { sourceSection } from "../parts/source.js";
import { table } from "../parts/table.js";
import { besideTheUsual, calleeTable } from "../parts/usual.js";

/**
 * Those of which only the time, the cost and the description are known.
 * @type {(entry: Entry, cause: Cause) => HTMLElement | undefined}
 */
const otherCalls = (entry, { moments = [] }) => {
  const others = moments.filter((moment) => !keptAs(entry, moment)).sort((a, b) => b.cost - a.cost);
  const list = table(["others, not kept in full", "cost", "at"], others, (moment) => [
    code(moment.description) || quiet(`a ${entry.late_noun}`),
    cost(moment.cost, entry.unit),
    timeInRun(moment.started),
  ]);
  return list && card(list);
};

/**
 * An older profile has only the stacks of the costliest call.
 * @type {(entry: Entry, cause: Cause) => HTMLElement | undefined}
 */
const causeStacks = (entry, cause) => {
  const inside = cause.inside ?? cause.worst?.inside;
  const isAll = cause.inside !== undefined && cause.calls > 1;
  const root = isAll ? counted(cause.calls, entry.late_noun) : `the costliest ${entry.late_noun}`;
  return besideTheUsual(entry, {
    heading: isAll ? `Inside these ${plural(entry.late_noun)}` : `Inside ${root}`,
    graph: inside && stackGraph([inside], { root, key: "stack", name: entry.name }),
    late: isAll
      ? { label: "The mean of these", cost: cause.total / cause.calls }
      : { label: capital(root), cost: cause.max },
    isSampled: true,
  });
};

/** @type {(entry: Entry, cause: Cause) => View} */
export const causeView = (entry, cause) => {
  const kept = keptCalls(entry).filter(({ call }) => hasCall(cause, call));
  const about = joined([
    `The cause of ${shareOfCalls(entry, cause.calls)}`,
    `${cost(cause.total, entry.unit)} in all`,
    cause.calls > 1 && `${cause.worst ? "max" : "none over"} ${cost(cause.max, entry.unit)}`,
  ]);
  const chart = momentChart(entry, cause);
  const parts = [
    viewHeading({ trail: [link(entryAddress(entry), entry.label)], title: capital(cause.why), about }),
    sourceSection(keptAs(entry, cause.worst)?.lines ?? []),
    section("calls", `Its ${plural(entry.late_noun)}`, callCards(kept, { isNamed: false }), otherCalls(entry, cause)),
    section("when", "When they came", chart && card(chart)),
    causeStacks(entry, cause),
    section("callees", "Callees of the costliest, beside the usual", cause.worst && calleeTable(entry, cause.worst)),
  ];
  return { title: cause.why, parts };
};
