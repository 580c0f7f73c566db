import { box, html, quiet, simpleTable } from "./dom.js";
import { frameRow, insideStacks, otherThread } from "./stacks.js";
import { cost, count, counted, overMedian, time } from "./units.js";

export function described(call) {
  const registers = (call.arguments ?? []).slice(0, 3).map((value, index) => `arg${index}=${value}`);
  return call.description || registers.join(" ");
}

const part = (heading, body) => (body ? [html("h3", {}, heading), body] : []);

function timeline(call, entry) {
  const whole = Math.max(call.elapsed ?? call.cost, 1);
  const spans = [{ name: entry.label, depth: 0, start: 0, duration: whole }, ...call.timeline];
  const place = ({ name, depth, start, duration }) =>
    box(
      "div",
      { name, depth, left: start / whole, width: duration / whole },
      { title: `${name}: ${time(duration)}, from ${time(start)}` },
    );
  const height = 22 * (Math.max(...spans.map((span) => span.depth)) + 1);
  return html("div", { class: "timeline", style: `height:${height}px` }, spans.map(place));
}

function breakdown(call) {
  const usual = (calls) => (calls < 10 ? Number(calls.toFixed(1)).toString() : count(calls));
  const rows = call.children.map((child) => [
    child.name,
    count(child.calls),
    time(child.total),
    usual(child.usual_calls),
    time(child.usual_total),
  ]);
  const own = call.self === undefined ? [] : [[quiet("its own code"), "", time(call.self), "", ""]];
  return simpleTable(["callee", "calls", "time", "usual calls", "usual time"], [...rows, ...own]);
}

function system({ cpu, voluntary_switches, involuntary_switches, minor_faults, major_faults }) {
  const events = {
    wait: voluntary_switches,
    preemption: involuntary_switches,
    "minor fault": minor_faults,
    "major fault": major_faults,
  };
  const seen = Object.entries(events).filter(([, number]) => number > 0);
  return html("p", {}, [`${time(cpu)} on CPU`, ...seen.map(([noun, number]) => counted(number, noun))].join(", "));
}

function facts(call, entry) {
  const when = new Date(call.started / 1e6).toISOString().replace("T", " ");
  const origin = [
    `${when}, process ${call.pid}, thread ${call.tid}`,
    call.origin,
    call.polls && `${time(call.busy)} busy in ${counted(call.polls, "poll")}`,
  ];
  return [
    call.why && html("p", {}, call.why),
    html("p", { class: "quiet" }, origin.filter((text) => text).join(" · ")),
    ...part("Stacks inside it", call.inside && insideStacks(call.inside)),
    ...part("Who kept it waiting", call.waited_for && otherThread(call.waited_for)),
    ...part("During", call.context.length > 0 && html("code", {}, call.context.join(" › "))),
    ...part("Path", call.path.length > 1 && html("code", {}, call.path.join(" › "))),
    ...part("Timeline", call.timeline && timeline(call, entry)),
    ...part("Where its time went", call.children && breakdown(call)),
    ...part("System", call.os && system(call.os)),
    ...part("Called from", call.stack && html("ol", {}, call.stack.map(frameRow))),
  ];
}

export function callCard(call, entry) {
  const remarks = [
    overMedian(call.cost, entry.p50),
    call.outcome === "unwound" && "unwound",
    call.first_call && "first call",
  ];
  const line = html(
    "span",
    { class: "line" },
    html("span", { class: "cost" }, cost(call.cost, entry.unit)),
    html("code", {}, described(call)),
    quiet(remarks.filter((remark) => remark).join(", ")),
  );
  return html("details", { class: "card call" }, html("summary", {}, line), facts(call, entry));
}
