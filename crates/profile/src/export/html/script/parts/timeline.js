// Lanes of bars on one time axis. The chosen bar is told in full under them.

/** @import { Bar, Lane } from "../charts/lanes.js" */
import { card, code, figure, html, line, quiet, refill, section } from "../base/dom.js";
import { tabStop, withArrowKeys } from "../base/keys.js";
import { mostOf, time } from "../base/units.js";
import { asPercent, axisAcross, legend, linearScale, rules } from "../charts/axis.js";
import { stackRows } from "./stacks.js";

/** A bar with less of the axis is drawn wider than it is, and over its neighbours. */
const SLIVER = 0.01;
/** @type {Record<string, string>} */
const BAR_MEANINGS = {
  callee: "a profiled callee",
  own: "outside profiled callees",
  running: "running",
  faulting: "page faults",
  blocked: "waiting",
  runnable: "waiting for a CPU",
  step: "running or waiting",
};

/** @param {Bar} bar */
function barInFull(bar) {
  const stacks = [...(bar.stacks ?? [])].map(([stack, spent]) => ({ ...stack, time: spent }));
  const heading = line(figure(time(bar.duration)), code(bar.name), quiet(`from ${time(bar.start)}`), quiet(bar.more));
  return [heading, stacks.length > 0 && stackRows(stacks.sort((a, b) => b.time - a.time))];
}

/** @type {(lanes: Lane[], whole: number) => HTMLElement | undefined} */
export const timelineSection = (lanes, whole) => {
  if (lanes.length === 0 || !(whole > 0)) return undefined;
  const scale = linearScale(whole, "ns");
  const hint = html("span", { class: "quiet small" }, "Choose a bar for its figures. Arrow keys move.");
  const details = html("div", { class: "chosen-bar", "aria-live": "polite" }, hint);

  /** @type {(bar: Bar, index: number) => HTMLElement} */
  const barElement = (bar, index) => {
    const title = `${bar.name}: ${time(bar.duration)}, from ${time(bar.start)}`;
    const left = Math.min(scale.place(bar.start), 1);
    const width = Math.min(scale.place(bar.duration), 1 - left);
    const choose = () => {
      for (const other of element.closest("section")?.querySelectorAll("[aria-selected=true]") ?? []) {
        other.ariaSelected = "false";
      }
      element.ariaSelected = "true";
      refill(details, barInFull(bar));
    };
    const attributes = {
      class: `box ${bar.kind}${width < SLIVER ? " sliver" : ""}`,
      style: `--left:${asPercent(left)};--width:${asPercent(width)};--row:${bar.row}`,
      role: "option",
      tabindex: tabStop(index),
      title,
      "aria-label": title,
      "aria-selected": "false",
      onfocus: choose,
    };
    const element = html("div", attributes, bar.name);
    return element;
  };

  /** @param {Lane} lane */
  const laneElement = ({ title, bars }) => {
    const rows = mostOf(bars, (bar) => bar.row + 1);
    const track = html("div", { class: "boxes", role: "listbox", "aria-label": title }, bars.map(barElement));
    const plot = html("div", { class: "track", style: `--rows:${rows}` }, rules(scale, "left"), withArrowKeys(track));
    return html("div", { class: "lane" }, html("h3", {}, title), plot);
  };

  const bars = lanes.flatMap((lane) => lane.bars);
  const used = Object.entries(BAR_MEANINGS).filter(([kind]) => bars.some((bar) => bar.kind === kind));
  const isSampled = bars.some((bar) => bar.stacks);
  const key = legend(isSampled ? [...used, ["blank", "not seen"]] : used);
  return section("timeline", "Timeline", card(lanes.map(laneElement), axisAcross(scale), key, details));
};
