// What goes on a call's time axis: its nested calls or steps, and what its thread and the holder were seen to do.

/** @import { AnyCall, Call, Gap, Sampled, Stack } from "../model.js" */
import { joined } from "../base/dom.js";
import { frameName, stateWords, tellingFrame } from "../base/frames.js";
import { threadName } from "../base/profile.js";
import { capital, sumOf, time } from "../base/units.js";
import { stateKind } from "./stack-tree.js";

/**
 * @typedef {object} Bar
 * @property {string} name
 * @property {string} kind
 * @property {number} row
 * @property {number} start
 * @property {number} duration
 * @property {string} [more]
 * @property {Map<Stack, number>} [stacks] With the time of each in this bar.
 */
/** @typedef {{title: string, bars: Bar[]}} Lane */

/** A shorter part of the axis than this is about a pixel. */
const UNSEEABLE = 0.001;

/**
 * The time between its direct callees. The profile keeps only the longer ones, so the others may lie there too.
 * @type {(call: Call, callees: Bar[], whole: number) => Bar[]}
 */
const ownCode = (call, callees, whole) => {
  const unplaced = sumOf(call.children ?? [], (child) => child.total) - sumOf(callees, (bar) => bar.duration);
  const others = [unplaced > whole * UNSEEABLE && "shorter calls", call.polls !== undefined && "time suspended"];
  const name = joined(["its own code", ...others], ", or ");
  const bars = [];
  let start = 0;
  for (const next of [...callees, { start: whole, duration: 0 }]) {
    const duration = next.start - start;
    if (duration > whole * UNSEEABLE) bars.push({ name, kind: "own", row: 1, start, duration });
    start = Math.max(start, next.start + next.duration);
  }
  return bars;
};

/** @type {(call: Call, name: string, whole: number) => Lane} */
export const callLane = (call, name, whole) => {
  const nested = (call.timeline ?? [])
    .map((span) => ({ name: span.name, kind: "callee", row: span.depth, start: span.start, duration: span.duration }))
    .sort((a, b) => a.row - b.row || a.start - b.start);
  const callees = nested.filter((bar) => bar.row === 1);
  const firstRow = [...callees, ...ownCode(call, callees, whole)].sort((a, b) => a.start - b.start);
  const deeper = nested.filter((bar) => bar.row > 1);
  return {
    title: "Profiled calls",
    bars: [{ name, kind: "root", row: 0, start: 0, duration: whole }, ...firstRow, ...deeper],
  };
};

/** @type {(gaps: Gap[]) => Lane} */
export const stepLane = (gaps) => ({
  title: "Between its steps",
  bars: gaps.map(({ from, to, start, duration, running = 0, waiting = 0 }) => ({
    name: to ? `${from} → ${to}` : `since ${from}`,
    kind: waiting > duration / 2 ? "blocked" : running > duration / 2 ? "running" : "step",
    row: 0,
    start,
    duration,
    more: joined(
      [running > 0 && `at least ${time(running)} running`, waiting > 0 && `at least ${time(waiting)} waiting`],
      ", ",
    ),
  })),
});

/**
 * Neighbours in one function and state are joined, or a busy loop would be hundreds of slivers.
 * @type {(sampled: Sampled, whole: number) => Bar[]}
 */
const sliceBars = ({ stacks, slices = [] }, whole) => {
  /** @type {Bar[]} */
  const bars = [];
  for (const { stack: index, start, duration } of slices) {
    const stack = stacks[index];
    const frame = tellingFrame(stack);
    const name = joined([stateWords(stack), frame && frameName(frame)], ", in ");
    const last = bars.at(-1);
    if (last?.stacks && last.name === name && start - (last.start + last.duration) <= whole * UNSEEABLE) {
      last.duration = start + duration - last.start;
      last.stacks.set(stack, (last.stacks.get(stack) ?? 0) + duration);
    } else {
      bars.push({ name, kind: stateKind(stack), row: 0, start, duration, stacks: new Map([[stack, duration]]) });
    }
  }
  return bars;
};

const ROLES = { owner: "which it waited for", waker: "which woke it", rival: "which had its CPU" };

/** @type {(call: AnyCall, whole: number) => Lane[]} */
export const threadLanes = (call, whole) => {
  const { inside, waited_for: holder } = call;
  const lanes = [];
  if (inside) lanes.push({ title: `Its ${threadName(call)}`, bars: sliceBars(inside, whole) });
  if (holder)
    lanes.push({ title: `${capital(threadName(holder))}, ${ROLES[holder.relation]}`, bars: sliceBars(holder, whole) });
  return lanes.filter((lane) => lane.bars.length > 0);
};
