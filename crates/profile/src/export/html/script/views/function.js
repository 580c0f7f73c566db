// One function, frame, loop or span.

/** @import { Entry } from "../model.js" */
/** @import { View } from "../base/navigation.js" */
import { card, html, joined, link, remark, section } from "../base/dom.js";
import { entryAddress, keptCalls, profile } from "../base/profile.js";
import { cost, count, counted, plural, sumOf, time } from "../base/units.js";
import { entryAt, nodesOf, treeWithFunction } from "../charts/call-tree.js";
import { histogram } from "../charts/histogram.js";
import { stackGraph } from "../charts/stack-tree.js";
import { callCards, inFlightSection } from "../parts/calls.js";
import { causesSection } from "../parts/causes.js";
import { kindNoun } from "../parts/functions.js";
import { groupsSection } from "../parts/groups.js";
import { viewHeading } from "../parts/heading.js";
import { frameList } from "../parts/stacks.js";
import { table } from "../parts/table.js";
import { besideTheUsual } from "../parts/usual.js";

/** @param {Entry} entry */
function aboutFunction(entry) {
  const isInTree = entry.kind === "hook" || entry.kind === "frame";
  return joined([
    joined([kindNoun(entry), isInTree && entry.module], " in "),
    entry.background && "in the background",
    counted(entry.calls, entry.noun),
    entry.unwound > 0 && `${count(entry.unwound)} unwound`,
    entry.untimed > 0 && `${count(entry.untimed)} untimed`,
    entry.sampler !== "wall" && `measured by ${entry.sampler}`,
    entry.busy !== undefined && `${time(entry.busy)} busy in ${counted(entry.polls ?? 0, "poll")}`,
    entry.aliases && `also named ${entry.aliases.join(", ")}`,
  ]);
}

/** @param {Entry} entry */
function spreadOfCosts(entry) {
  if (!entry.measured)
    return remark(entry.calls > 0 ? `None of its ${plural(entry.noun)} was timed.` : "No call was seen.");
  const { min, p50, p90, p99, p999, max, total } = entry;
  const figures = Object.entries({ min, median: p50, p90, p99, "p99.9": p999, max, total }).map(([name, amount]) =>
    html("div", {}, html("dt", {}, name), html("dd", {}, cost(amount, entry.unit))),
  );
  return card(html("dl", { class: "percentiles" }, figures), histogram(entry));
}

/** @param {Entry} entry */
function lateStacks(entry) {
  const sampled = (entry.causes ?? []).filter((cause) => cause.inside);
  const calls = sumOf(sampled, (cause) => cause.calls);
  const insides = sampled.flatMap((cause) => cause.inside ?? []);
  return besideTheUsual(entry, {
    heading: `Inside its ${plural(entry.late_noun)}`,
    graph: stackGraph(insides, { root: counted(calls, entry.late_noun), key: "stack", name: entry.name }),
    late: { label: `The mean ${entry.late_noun}`, cost: sumOf(sampled, (cause) => cause.total) / calls },
    isSampled: true,
  });
}

/**
 * @param {string} heading
 * @param {[Entry | undefined, calls: number][]} edges
 */
function neighbourTable(heading, edges) {
  /** @type {Map<Entry, number>} */
  const calls = new Map();
  for (const [other, number] of edges) if (other) calls.set(other, (calls.get(other) ?? 0) + number);
  const rows = [...calls].sort(([, a], [, b]) => b - a);
  const list = table([heading, "calls"], rows, ([other, number]) => [
    link(entryAddress(other), other.label),
    count(number),
  ]);
  return list && card(list);
}

/** @param {Entry} entry */
function neighbours(entry) {
  const { parent, calls, id } = profile.tree;
  const below = [...parent.keys()].filter((node) => node !== 0 && id[parent[node]] === entry.id);
  const callers = neighbourTable(
    "called by",
    nodesOf(entry).map((node) => [entryAt(parent[node]), calls[node]]),
  );
  const callees = neighbourTable(
    "it calls",
    below.map((node) => [entryAt(node), calls[node]]),
  );
  return section(
    "neighbours",
    "Callers and callees",
    (callers || callees) && html("div", { class: "cards" }, callers, callees),
  );
}

/** @type {(entry: Entry) => View} */
export const functionView = (entry) => {
  const worst = keptCalls(entry).slice(0, entry.worst.length);
  const title = html("span", { class: "name" }, entry.label);
  const parts = [
    viewHeading({ trail: [], title, about: aboutFunction(entry) }),
    spreadOfCosts(entry),
    causesSection([entry], { isNamed: false }),
    section("worst", `Worst ${plural(entry.noun)}`, callCards(worst, { isNamed: false })),
    groupsSection(entry),
    treeWithFunction(entry),
    lateStacks(entry),
    inFlightSection((name) => name === entry.name),
    neighbours(entry),
    section("idles", "Where the loop waits for work", entry.waits_in && card(frameList(entry.waits_in))),
  ];
  return { title: entry.label, parts };
};
