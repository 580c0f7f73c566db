// Late calls over the run's time: a stem for each, as high as its cost.

/** @import { Cause, Entry, Moment } from "../model.js" */
import { html, remark } from "../base/dom.js";
import { calledEntries, hasCall, keptCalls, profile } from "../base/profile.js";
import { count, counted, dateOf, mostOf, plural } from "../base/units.js";
import { axisAcross, drawing, legend, linearScale, plotWithAxes, rules } from "./axis.js";
import { callMarkers } from "./markers.js";

/** The runs of a merged profile may have begun at different times. */
function runSpan() {
  const moments = calledEntries.flatMap((entry) => entry.causes ?? []).flatMap((cause) => cause.moments ?? []);
  const start = moments.reduce((first, { started }) => Math.min(first, started), profile.started || Infinity);
  const latest = mostOf(moments, ({ started }) => started - start);
  return { start, scale: linearScale(Math.max(profile.duration, latest), "ns") };
}

const run = runSpan();

/** @param {Moment} moment */
const placeInRun = (moment) => run.scale.place(moment.started - run.start);

/** @type {(entry: Entry, moments: Moment[], height: (cost: number) => number) => SVGElement} */
const stems = (entry, moments, height) => {
  const path = moments.map((moment) => `M${placeInRun(moment)} 0V${height(moment.cost)}`).join("");
  return drawing(path, `When ${counted(moments.length, entry.late_noun)} came`);
};

export const runAxis = () => axisAcross(run.scale);

/**
 * A small chart, to go under `runAxis`.
 * @type {(entry: Entry, cause: Cause) => HTMLElement | undefined}
 */
export const momentStrip = (entry, { moments, max }) => {
  if (!moments) return undefined;
  const LOWEST = 0.15;
  const marks = stems(entry, moments, (amount) => Math.max(amount / Math.max(max, 1), LOWEST));
  return html("div", { class: "plot strip" }, rules(run.scale, "left"), marks);
};

/** @type {(entry: Entry, cause: Cause) => import("../base/dom.js").Content[] | undefined} */
export const momentChart = (entry, cause) => {
  const { moments } = cause;
  if (!moments) return undefined;
  const up = linearScale(1.1 * cause.max, entry.unit, 4);
  const kept = keptCalls(entry).filter(({ call }) => hasCall(cause, call));
  const markers = callMarkers(kept, ({ call }) => [placeInRun(call), up.place(call.cost)]);
  const axes = { across: run.scale, up, acrossTitle: `time since ${dateOf(run.start)}`, upTitle: "cost" };
  const isPart = moments.length < cause.calls;
  return [
    plotWithAxes(axes, stems(entry, moments, up.place), markers),
    legend([
      ["stem", `a ${entry.late_noun}`],
      ["marker", "one that was kept in full, which it opens"],
    ]),
    isPart && remark(`This has ${count(moments.length)} of the ${count(cause.calls)} ${plural(entry.late_noun)}.`),
  ];
};
