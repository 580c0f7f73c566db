// What exactly happened in one call.

/** @import { Call, Os } from "../model.js" */
/** @import { Kept } from "../base/profile.js" */
/** @import { View } from "../base/navigation.js" */
import { card, code, figure, html, joined, link, section } from "../base/dom.js";
import { callAddress, causeAddress, described, entryAddress, hasCall, keptCalls, wallTime } from "../base/profile.js";
import { capital, cost, count, counted, time } from "../base/units.js";
import { callLane, stepLane, threadLanes } from "../charts/lanes.js";
import { calleeGraph, stackGraph } from "../charts/stack-tree.js";
import { callRemarks } from "../parts/calls.js";
import { viewHeading } from "../parts/heading.js";
import { commonFacts, holderSection, stacksSection } from "../parts/one-call.js";
import { sourceSection } from "../parts/source.js";
import { frameList } from "../parts/stacks.js";
import { factList, table } from "../parts/table.js";
import { timelineSection } from "../parts/timeline.js";
import { besideTheUsual, calleeTable } from "../parts/usual.js";

/** @param {Kept} kept */
function rankWords({ entry, number }) {
  if (number > entry.worst.length) return `A ${entry.noun} of ${entry.label}`;
  return `Worst ${entry.noun} ${number} of ${entry.worst.length}`;
}

/** @param {Kept} kept */
function neighbourLinks({ entry, number }) {
  const worst = keptCalls(entry).slice(0, entry.worst.length);
  const worse = number <= worst.length ? worst[number - 2] : undefined;
  const next = worst[number];
  const links = [worse && link(callAddress(worse), "‹ Worse"), next && link(callAddress(next), "Next worst ›")];
  return html("span", { class: "steps" }, links);
}

/** @param {Os} os */
function systemWords(os) {
  const events = {
    wait: os.voluntary_switches,
    preemption: os.involuntary_switches,
    "minor fault": os.minor_faults,
    "major fault": os.major_faults,
  };
  const seen = Object.entries(events).filter(([, number]) => number > 0);
  return [`${time(os.cpu)} on a CPU`, ...seen.map(([noun, number]) => counted(number, noun))].join(", ");
}

/** @param {Call} call */
const callFacts = (call) =>
  factList([
    ...commonFacts(call),
    ["From the profile", code(call.origin)],
    ["Wall time", call.elapsed !== undefined && time(call.elapsed)],
    ["Idle, and not counted", call.idle !== undefined && time(call.idle)],
    ["Busy", call.busy !== undefined && `${time(call.busy)} in ${counted(call.polls ?? 0, "poll")}`],
    ["The system counted", call.os && systemWords(call.os)],
  ]);

/** @param {Call} call */
function awaitsSection({ awaits = [] }) {
  const list = table(["suspended at", "time", "waits"], awaits, (wait) => [
    code(wait.path.join(" › ") + (wait.cancelled ? ", cancelled" : "")),
    time(wait.time),
    count(wait.waits),
  ]);
  return section("awaits", "Where it waited", list && card(list));
}

/** @param {Kept} kept */
function callTimeline({ entry, call }) {
  const whole = wallTime(entry, call) ?? 0;
  const threads = threadLanes(call, whole);
  if (call.gaps) return timelineSection([stepLane(call.gaps), ...threads], whole);
  // Beside its thread's samples, a call with no profiled callees would be two bars that say nothing.
  const saysMore = call.timeline !== undefined || threads.length === 0;
  return timelineSection(saysMore ? [callLane(call, entry.label, whole), ...threads] : threads, whole);
}

/** @param {Kept} kept */
function callGraph({ entry, call }) {
  const root = `this ${entry.noun}`;
  const sampled = call.inside && stackGraph([call.inside], { root, key: "stack", name: entry.name });
  return besideTheUsual(entry, {
    heading: `Flame graph of ${root}`,
    graph: sampled ?? calleeGraph(call, root),
    late: { label: capital(root), cost: call.cost },
    isSampled: sampled !== undefined,
  });
}

/** @type {(kept: Kept) => View} */
export const callView = (kept) => {
  const { entry, call } = kept;
  const cause = entry.causes?.find((candidate) => hasCall(candidate, call));
  const amount = cost(call.cost, entry.unit);
  const what = described(call) || entry.label;
  const trail = [link(entryAddress(entry), entry.label)];
  if (cause) trail.push(link(causeAddress(entry, cause), `Its cause, in ${counted(cause.calls, entry.late_noun)}`));
  const facts = callFacts(call);
  const parts = [
    viewHeading({
      trail,
      title: [figure(amount), " ", html("span", { class: "name" }, what)],
      about: [joined([rankWords(kept), ...callRemarks(kept)]), neighbourLinks(kept)],
    }),
    call.cause && html("p", { class: "why" }, capital(call.cause)),
    callTimeline(kept),
    sourceSection(kept.lines),
    callGraph(kept),
    section("callees", "Its profiled callees", calleeTable(entry, call)),
    awaitsSection(call),
    holderSection(call.waited_for),
    section("facts", "Arguments and facts", facts && card(facts)),
    stacksSection(call),
    section("callers", "Called from", call.stack && card(frameList(call.stack))),
  ];
  return { title: `${amount} ${what}`, parts };
};
