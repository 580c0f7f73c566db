// Calls as cards that lead to them.

/** @import { Kept } from "../base/profile.js" */
import { address } from "../base/address.js";
import { code, figure, fillInPages, html, joined, line, link, quiet, section } from "../base/dom.js";
import { callAddress, callsInFlight, described, threadName, timeInRun } from "../base/profile.js";
import { capital, cost, overMedian, time } from "../base/units.js";

const FIRST_CARDS = 10;
const FIRST_IN_FLIGHT = 5;

/** @param {Kept} kept */
export const callRemarks = ({ entry, call }) => [
  entry.calls - entry.untimed > 1 && overMedian(call.cost, entry.p50),
  call.outcome === "unwound" && "unwound, not returned",
  call.first_call && `its first ${entry.noun}`,
];

/** @param {Kept} kept */
function lackOfCause({ entry, call }) {
  if (entry.calls - entry.untimed <= 1) return `The only ${entry.noun}, so there is none to compare it with.`;
  if (entry.p50 > 0 && !overMedian(call.cost, entry.p50)) return "It cost about as much as usual.";
  return call.cause === undefined ? "The profile gives no cause." : "No cause was seen.";
}

/** @type {(kept: Kept, isNamed: boolean) => HTMLElement} */
const callCard = (kept, isNamed) => {
  const { entry, call } = kept;
  const what = joined([isNamed && entry.label, described(call)], ": ") || `${entry.noun} of ${entry.label}`;
  const at = call.origin ? `in ${call.origin}` : timeInRun(call.started) && `at ${timeInRun(call.started)}`;
  const title = link(callAddress(kept), figure(cost(call.cost, entry.unit)), " ", code(what));
  return html(
    "li",
    { class: "row" },
    line(title, quiet(joined([...callRemarks(kept), at]))),
    call.cause ? html("p", {}, capital(call.cause)) : html("p", { class: "quiet" }, lackOfCause(kept)),
  );
};

/**
 * @param {Kept[]} calls
 * @param {{isNamed: boolean}} options Whether each card names its function.
 */
export function callCards(calls, { isNamed }) {
  if (calls.length === 0) return undefined;
  const list = html("ol", { class: "card rows" });
  return [list, fillInPages(list, calls, FIRST_CARDS, (kept) => callCard(kept, isNamed))];
}

/** @param {(name: string | undefined) => boolean} isWanted Takes the name of a call's function. */
export function inFlightSection(isWanted) {
  const calls = callsInFlight.filter((call) => isWanted(call.path.at(-1)));
  if (calls.length === 0) return undefined;
  const list = html("ol", { class: "card rows" });
  const more = fillInPages(list, calls, FIRST_IN_FLIGHT, (call) => {
    const href = address({ flight: callsInFlight.indexOf(call) + 1 });
    const what = joined([call.path.at(-1), described(call)], ": ");
    const title = link(href, figure(time(call.elapsed)), " ", code(what));
    const why = call.why && html("p", {}, capital(call.why));
    return html("li", { class: "row" }, line(title, quiet(`so far · ${threadName(call)}`)), why);
  });
  return section("in-flight", "Still in flight when the profile was taken", list, more);
}
