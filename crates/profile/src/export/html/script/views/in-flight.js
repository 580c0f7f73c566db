// A call that had not ended when the profile was taken.

/** @import { InFlight } from "../model.js" */
/** @import { View } from "../base/navigation.js" */
import { card, figure, html, link, section } from "../base/dom.js";
import { described, entryAddress, entryNamed } from "../base/profile.js";
import { capital, time } from "../base/units.js";
import { stepLane, threadLanes } from "../charts/lanes.js";
import { stackGraph } from "../charts/stack-tree.js";
import { viewHeading } from "../parts/heading.js";
import { commonFacts, holderSection, stacksSection } from "../parts/one-call.js";
import { sourceSection } from "../parts/source.js";
import { stackRow } from "../parts/stacks.js";
import { factList } from "../parts/table.js";
import { timelineSection } from "../parts/timeline.js";

/** @type {(call: InFlight) => View} */
export const inFlightView = (call) => {
  const name = call.path.at(-1) ?? "";
  const entry = entryNamed(name);
  const noun = entry?.noun ?? "call";
  const what = described(call) || name;
  const lanes = [...(call.gap ? [stepLane([call.gap])] : []), ...threadLanes(call, call.elapsed)];
  const graph = call.inside && stackGraph([call.inside], { root: `this ${noun} so far`, key: "stack", name });
  const facts = factList(commonFacts(call));
  const parts = [
    viewHeading({
      trail: entry ? [link(entryAddress(entry), entry.label)] : [],
      title: [figure(time(call.elapsed)), " ", html("span", { class: "name" }, what)],
      about: `This ${noun} of ${name} had not ended when the profile was taken.`,
    }),
    call.why && html("p", { class: "why" }, capital(call.why)),
    timelineSection(lanes, call.elapsed),
    sourceSection(call.lines),
    section("stuck", "Where it was last seen", call.stuck && card(stackRow(call.stuck, true))),
    section("inside", `Flame graph of this ${noun}`, graph && card(graph)),
    holderSection(call.waited_for),
    section("facts", "Arguments and facts", facts && card(facts)),
    stacksSection(call),
  ];
  return { title: `${what}, in flight`, parts };
};
