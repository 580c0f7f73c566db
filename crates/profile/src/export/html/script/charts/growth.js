// Mean cost against a bucketed argument, from `--by 'NAME: {VALUE|pow2}'`.

/** @import { Entry } from "../model.js" */
import { html } from "../base/dom.js";
import { cost, count, mostOf, sumOf } from "../base/units.js";
import { asPercent, drawing, logScale, plotWithAxes } from "./axis.js";

/**
 * The slope of the best line through points, and how much of their variation it explains.
 * @param {number[][]} points
 */
function fit(points) {
  const means = [0, 1].map((axis) => sumOf(points, (point) => point[axis]) / points.length);
  /** @type {(a: number, b: number) => number} */
  const covariance = (a, b) => sumOf(points, (point) => (point[a] - means[a]) * (point[b] - means[b]));
  return {
    slope: covariance(0, 1) / covariance(0, 0),
    explained: covariance(0, 1) ** 2 / (covariance(0, 0) * covariance(1, 1)),
  };
}

/**
 * Nothing unless the cost follows the argument.
 * @param {Entry} entry
 */
export function growth(entry) {
  const points = (entry.groups ?? [])
    .map(({ key, number, total, calls }) => ({ key, size: number ?? 0, mean: total / calls }))
    .filter(({ size, mean }) => size > 0 && mean > 0 && Number.isFinite(mean))
    .sort((a, b) => a.size - b.size);
  const { slope, explained } = fit(points.map(({ size, mean }) => [Math.log(size), Math.log(mean)]));
  if (points.length < 3 || !(explained >= 0.7 && Math.abs(slope) >= 0.2)) return undefined;
  const first = points[0];
  const last = points[points.length - 1];
  const across = { ...logScale(first.size, last.size, ""), text: count };
  const cheapest = points.reduce((least, { mean }) => Math.min(least, mean), first.mean);
  const dearest = mostOf(points, ({ mean }) => mean);
  const up = logScale(cheapest, dearest, entry.unit, 5);
  const dots = points.map(({ key, size, mean }) =>
    html("i", {
      class: "dot",
      style: `left:${asPercent(across.place(size))};bottom:${asPercent(up.place(mean))}`,
      title: `${key}: ${cost(mean, entry.unit)}`,
    }),
  );
  const path = `M${points.map(({ size, mean }) => `${across.place(size)} ${up.place(mean)}`).join("L")}`;
  const range = `from ${cost(first.mean, entry.unit)} to ${cost(last.mean, entry.unit)}`;
  const axes = { across, up, acrossTitle: "key: the least value of each group", upTitle: "mean cost" };
  return html(
    "div",
    { class: "card", id: "growth" },
    html("p", {}, `The mean cost goes ${range}, about as the key to the power ${slope.toFixed(1)}.`),
    plotWithAxes(axes, drawing(path, "Mean cost against the key"), dots),
  );
}
