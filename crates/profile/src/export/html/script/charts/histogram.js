// A function's calls by cost.

/** @import { Entry } from "../model.js" */
import { html } from "../base/dom.js";
import { keptCalls } from "../base/profile.js";
import { cost, count, counted, mostOf, plural } from "../base/units.js";
import { asPercent, legend, logScale, plotWithAxes } from "./axis.js";
import { callMarkers } from "./markers.js";

/**
 * Heights are logarithmic too, or the few slow calls could not be seen.
 * @param {Entry} entry
 */
export function histogram(entry) {
  if (entry.histogram.length === 0) return undefined;
  const across = logScale(entry.min, entry.max, entry.unit);
  const tallest = mostOf(entry.histogram, ([, , calls]) => calls);
  const up = { ...logScale(1, 2 * tallest, "", 4), text: count };
  const columns = entry.histogram.map(([low, high, calls]) => {
    const left = across.place(Math.max(low, entry.min));
    const width = across.place(Math.min(high, entry.max)) - left;
    return html("i", {
      class: "column",
      style: `left:${asPercent(left)};width:${asPercent(width)};height:${asPercent(up.place(calls))}`,
      title: `${counted(calls, entry.noun)} of about ${cost((low + high) / 2, entry.unit)}`,
    });
  });
  const worst = keptCalls(entry).slice(0, entry.worst.length);
  const markers = callMarkers(worst, ({ call }) => [across.place(call.cost), 1]);
  const acrossTitle = entry.unit === "ns" && entry.sampler === "wall" ? "time" : `cost, by ${entry.sampler}`;
  return [
    plotWithAxes({ across, up, acrossTitle, upTitle: plural(entry.noun) }, columns, markers),
    worst.length > 0 && legend([["marker", `one of the worst ${plural(entry.noun)}, which it opens`]]),
  ];
}
