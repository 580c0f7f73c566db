// A function's calls by the key of `--by`.

/** @import { Entry, Group } from "../model.js" */
import { card, code, html, link, quiet, remark, section } from "../base/dom.js";
import { callAddress, keptAs } from "../base/profile.js";
import { cost, count, plural } from "../base/units.js";
import { growth } from "../charts/growth.js";
import { table } from "./table.js";

/** @param {Entry} entry */
export function groupsSection(entry) {
  if (!entry.groups) return undefined;
  // Sizes read best in order, which shows how the cost grows.
  const areSizes = entry.groups.every((group) => group.number !== undefined);
  const groups = entry.groups.toSorted((a, b) => (areSizes ? Number(a.number) - Number(b.number) : b.total - a.total));
  const rest = entry.ungrouped?.calls ? [entry.ungrouped] : [];
  const cells = (/** @type {Group} */ group) => {
    const bound = group.complete || group === entry.ungrouped ? "" : "≥ ";
    const kept = keptAs(entry, group.worst);
    const worst = bound + cost(group.max, entry.unit);
    const key = group === entry.ungrouped ? quiet("(keys that found no room)") : code(group.key) || quiet("(empty)");
    const example = group.worst?.description;
    return [
      html("div", {}, key, example && example !== group.key && remark("worst: ", code(example))),
      bound + count(group.calls),
      bound + cost(group.total, entry.unit),
      group.calls > 0 ? cost(group.total / group.calls, entry.unit) : "–",
      kept ? link(callAddress(kept), worst) : worst,
    ];
  };
  const headings = ["key", plural(entry.noun), "total", "mean", `worst ${entry.noun}`];
  const isPartial = groups.some((group) => !group.complete);
  const sign =
    isPartial && remark("≥ Some calls of this key may be missing: they were untimed, or the table had no room.");
  return section("groups", "Groups", card(table(headings, [...groups, ...rest], cells), sign), growth(entry));
}
