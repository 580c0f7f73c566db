// The marks of a chart that lead to calls.

/** @import { Kept } from "../base/profile.js" */
import { html, joined } from "../base/dom.js";
import { tabStop, withArrowKeys } from "../base/keys.js";
import { callAddress, described } from "../base/profile.js";
import { cost } from "../base/units.js";
import { asPercent } from "./axis.js";

const MOST_MARKERS = 100;

/**
 * @param {Kept[]} calls
 * @param {(kept: Kept) => [left: number, bottom: number]} place
 */
export function callMarkers(calls, place) {
  const shown = calls.slice(0, MOST_MARKERS);
  const markers = shown.map((kept, index) => {
    const [left, bottom] = place(kept);
    const label = joined([cost(kept.call.cost, kept.entry.unit), described(kept.call)], " ");
    return html("a", {
      class: "marker",
      href: callAddress(kept),
      style: `left:${asPercent(left)};bottom:${asPercent(bottom)};z-index:${shown.length - index}`,
      tabindex: tabStop(index),
      title: label,
      "aria-label": label,
    });
  });
  return withArrowKeys(html("div", { class: "markers" }, markers));
}
