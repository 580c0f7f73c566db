// Chooses the view that the address names.

/** @import { View } from "./base/navigation.js" */
import { chosen } from "./base/address.js";
import { go, navigateWith } from "./base/navigation.js";
import { callsInFlight, entryNamed, keptCalls } from "./base/profile.js";
import { counted } from "./base/units.js";
import { callView } from "./views/call.js";
import { causeView } from "./views/cause.js";
import { functionView } from "./views/function.js";
import { inFlightView } from "./views/in-flight.js";
import { overview } from "./views/overview.js";

/** @param {string} reason */
const overviewInstead = (reason) => overview(`${reason} This is the overview instead.`);

/**
 * @template T
 * @param {T[]} items
 * @param {{number: string, noun: string, owner: string}} wanted
 * @param {(item: T) => View} view
 */
function viewOfNumbered(items, { number, noun, owner }, view) {
  const item = /^\d+$/.test(number) ? items[Number(number) - 1] : undefined;
  if (item) return view(item);
  return overviewInstead(`The address names ${noun} “${number}”, but ${owner} has ${counted(items.length, noun)}.`);
}

/** @returns {View} */
function addressedView() {
  const flight = chosen("flight");
  if (flight !== undefined) {
    return viewOfNumbered(callsInFlight, { number: flight, noun: "open call", owner: "this profile" }, inFlightView);
  }
  const label = chosen("function");
  const call = chosen("call");
  const cause = chosen("cause");
  if (label === undefined) {
    return (call ?? cause) === undefined ? overview() : overviewInstead("The address names no function.");
  }
  const entry = entryNamed(label);
  if (!entry) return overviewInstead(`The address names “${label}”, which is not in this profile.`);
  const owner = entry.label;
  if (call !== undefined) return viewOfNumbered(keptCalls(entry), { number: call, noun: "kept call", owner }, callView);
  if (cause === undefined) return functionView(entry);
  return viewOfNumbered(entry.causes ?? [], { number: cause, noun: "cause", owner }, (found) =>
    causeView(entry, found),
  );
}

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target instanceof HTMLInputElement || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  if (!document.getElementById("search")) go("#");
  const search = document.querySelector("input");
  search?.focus();
  search?.select();
});
navigateWith(addressedView);
