// Scales and axes. Charts are placed in percentages, so that their text keeps its size on any screen.

import { html, svg } from "../base/dom.js";
import { cost } from "../base/units.js";

/** @typedef {{place: (value: number) => number, ticks: number[], text: (tick: number) => string}} Scale */

const MOST_TICKS = 7;

/** @param {number} fraction */
export const asPercent = (fraction) => `${(100 * fraction).toFixed(3)}%`;

/** @type {(unit: string) => (tick: number) => string} */
export const roundCost = (unit) => (tick) => (tick === 0 ? "0" : cost(tick, unit).replace(/\.0+ |(\.\d)0 /, "$1 "));

/**
 * Round numbers in ascending order.
 * @type {(steps: number[], base: number) => number[]}
 */
const roundNumbers = (steps, base) =>
  Array.from({ length: 20 }, (_, power) => steps.map((step) => step * base ** power)).flat();

/**
 * From zero.
 * @type {(most: number, unit: string, mostTicks?: number) => Scale}
 */
export const linearScale = (most, unit, mostTicks = MOST_TICKS) => {
  const end = Math.max(most, 1);
  const steps = unit === "bytes" ? roundNumbers([1, 2, 4, 8], 16) : roundNumbers([1, 2, 5], 10);
  const step = steps.find((candidate) => end / candidate < mostTicks) ?? end;
  const ticks = Array.from({ length: Math.floor(end / step) + 1 }, (_, index) => index * step);
  return { place: (value) => value / end, ticks, text: roundCost(unit) };
};

/** @type {(least: number, most: number, unit: string, mostTicks?: number) => Scale} */
export const logScale = (least, most, unit, mostTicks = MOST_TICKS) => {
  const MARGIN = 1.6;
  const low = Math.max(least, 1) / MARGIN;
  const high = Math.max(most, 1) * MARGIN;
  const round =
    unit === "bytes" ? roundNumbers([1, 2, 4, 8], 16) : roundNumbers(high / low < 150 ? [1, 2, 5] : [1], 10);
  const within = round.filter((tick) => low <= tick && tick <= high);
  return {
    place: (value) => Math.log(Math.max(value, 1) / low) / Math.log(high / low),
    ticks: within.filter((_, index) => index % Math.ceil(within.length / mostTicks) === 0),
    text: roundCost(unit),
  };
};

/** @param {Scale} scale */
export function axisAcross(scale) {
  const label = (/** @type {number} */ tick) => {
    const place = scale.place(tick);
    const side = place < 0.06 ? "first" : place > 0.94 ? "last" : undefined;
    return html("span", { class: side, style: `left:${asPercent(place)}` }, scale.text(tick));
  };
  return html("div", { class: scale.ticks.length > 4 ? "axis crowded" : "axis" }, scale.ticks.map(label));
}

/**
 * Lines at the ticks, behind the marks of a plot.
 * @type {(scale: Scale, side: "left" | "bottom") => HTMLElement[]}
 */
export const rules = (scale, side) =>
  scale.ticks.map((tick) => html("i", { class: `rule ${side}`, style: `${side}:${asPercent(scale.place(tick))}` }));

/**
 * A plot with both axes and their titles.
 * @param {{across: Scale, up: Scale, acrossTitle: string, upTitle: string}} axes
 * @param {...import("../base/dom.js").Child} marks
 */
export function plotWithAxes({ across, up, acrossTitle, upTitle }, ...marks) {
  const label = (/** @type {number} */ tick) =>
    html("span", { style: `bottom:${asPercent(up.place(tick))}` }, up.text(tick));
  const widest = Math.max(1, ...up.ticks.map((tick) => up.text(tick).length));
  return html(
    "div",
    { class: "chart", style: `--label:${widest}ch` },
    html("div", { class: "up-title" }, upTitle),
    html("div", { class: "axis-up" }, up.ticks.map(label)),
    html("div", { class: "plot" }, rules(across, "left"), rules(up, "bottom"), ...marks),
    axisAcross(across),
    html("div", { class: "across-title" }, acrossTitle),
  );
}

/**
 * A path that fills its plot, in which both coordinates go from 0 to 1, and up.
 * @type {(path: string, label: string) => SVGElement}
 */
export const drawing = (path, label) =>
  svg(
    "svg",
    { viewBox: "0 -1 1 1", preserveAspectRatio: "none", role: "img", "aria-label": label },
    svg("path", { d: path, transform: "scale(1 -1)" }),
  );

/** @param {[kind: string, meaning: string][]} entries */
export const legend = (entries) =>
  html(
    "ul",
    { class: "legend", "aria-label": "Legend" },
    entries.map(([kind, meaning]) => html("li", {}, html("i", { class: `swatch ${kind}` }), meaning)),
  );
