// The profile, and the ways from one part of it to another.

/** @import { AnyCall, Call, Cause, Entry, Line, Moment, Page } from "../model.js" */
import { address } from "./address.js";
import { fixed } from "./dom.js";
import { time } from "./units.js";

/** @typedef {{entry: Entry, call: Call, number: number, lines: Line[]}} Kept A call that the profile has in full. */

/** @type {Page} */
export const profile = JSON.parse(fixed("data").textContent);

export const calledEntries = profile.functions.filter((entry) => entry.calls > 0 || entry.measured);

export const entriesById = new Map(profile.functions.map((entry) => [entry.id, entry]));

export const callsInFlight = profile.in_flight.toSorted((a, b) => b.elapsed - a.elapsed);

/** @param {string} label */
export const entryNamed = (label) =>
  profile.functions.find((entry) => entry.label === label) ?? calledEntries.find((entry) => entry.name === label);

/** @type {(a: Moment, b: Moment) => boolean} */
export const isSameCall = (a, b) => a.started === b.started && a.cost === b.cost;

/** @type {Map<Entry, Kept[]>} */
const keptByEntry = new Map();

/**
 * The worst calls, numbered as for `--call`, and then those that only a group or a cause has kept.
 * @param {Entry} entry
 */
export function keptCalls(entry) {
  const known = keptByEntry.get(entry);
  if (known) return known;
  const keepers = [...(entry.groups ?? []), entry.ungrouped, ...(entry.causes ?? [])];
  const calls = [...entry.worst, ...keepers.flatMap((keeper) => keeper?.worst ?? [])];
  /** @type {Kept[]} */
  const kept = [];
  for (const [index, call] of calls.entries()) {
    if (index >= entry.worst.length && kept.some((other) => isSameCall(other.call, call))) continue;
    kept.push({ entry, call, number: kept.length + 1, lines: entry.lines?.[index] ?? [] });
  }
  keptByEntry.set(entry, kept);
  return kept;
}

/** @type {(entry: Entry, call: Moment | undefined) => Kept | undefined} */
export const keptAs = (entry, call) => call && keptCalls(entry).find((kept) => isSameCall(kept.call, call));

/** @type {(cause: Cause, call: Call) => boolean} */
export const hasCall = (cause, call) =>
  [cause.worst, ...(cause.moments ?? [])].some((moment) => moment && isSameCall(moment, call));

/** @param {Entry} entry */
export const entryAddress = (entry) => address({ function: entry.label });

/** @type {(entry: Entry, cause: Cause) => string} */
export const causeAddress = (entry, cause) =>
  address({ function: entry.label, cause: (entry.causes ?? []).indexOf(cause) + 1 });

/** @param {Kept} kept */
export const callAddress = ({ entry, number }) => address({ function: entry.label, call: number });

/**
 * From entry to exit, if that is known.
 * @type {(entry: Entry, call: Call) => number | undefined}
 */
export const wallTime = (entry, call) =>
  call.elapsed ?? (entry.sampler === "wall" && entry.unit === "ns" ? call.cost + (call.idle ?? 0) : undefined);

/**
 * Its description, or else its first registers.
 * @param {AnyCall} call
 */
export function described(call) {
  const registers = (call.arguments ?? []).slice(0, 3).map((value, index) => `arg${index}=${value}`);
  return call.description || registers.join(" ");
}

/** @param {number} started */
export const timeInRun = (started) =>
  profile.started > 0 && started >= profile.started ? time(started - profile.started) : "";

/** @param {{pid: number, tid: number, thread?: string}} thread */
export function threadName({ pid, tid, thread }) {
  const name = thread || profile.threads.find((known) => known.pid === pid && known.tid === tid)?.name;
  return name ? `thread “${name}” (${tid})` : `thread ${tid}`;
}
