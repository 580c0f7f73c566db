import { html, quiet } from "./dom.js";
import { counted, time } from "./units.js";

const SHOWN_STACKS = 8;
const RELATIONS = { owner: "Waited for", waker: "Woken by", rival: "Preempted by" };

const frameName = (frame) => (frame.function.startsWith("0x") ? `${frame.module}+${frame.function}` : frame.function);

export function frameRow(frame) {
  const place = frame.file ? `${frame.file}:${frame.line ?? "?"}` : frame.module;
  return html(
    "li",
    { class: "line" },
    html("code", {}, frame.function),
    quiet(frame.inlined && "inlined"),
    quiet(place),
  );
}

function stateOf(stack) {
  if (stack.state === "runnable") return "waiting for a CPU";
  if (stack.state === "running") return stack.page_faults ? "taking page faults" : "running";
  return ["blocked", stack.syscall && `in ${stack.syscall}`, stack.on && `on ${stack.on}`]
    .filter((words) => words)
    .join(" ");
}

// The innermost of the program's own lines, or else the leaf.
function placeOf(stack) {
  const own = stack.frames.find((frame) => frame.own && frame.file && frame.line);
  if (own) return `${own.function} (${own.file.split("/").at(-1)}:${own.line})`;
  return stack.frames.length > 0 ? frameName(stack.frames[0]) : "";
}

const timed = (nanoseconds, ...rest) =>
  html("span", { class: "line" }, html("span", { class: "cost" }, time(nanoseconds)), ...rest);

export function stackRow(stack, isOpen) {
  const line = timed(stack.time, html("span", {}, stateOf(stack)), html("code", {}, placeOf(stack)));
  const cut = stack.cut && "The stack is cut here: its outer frames are unknown.";
  if (stack.frames.length === 0) return html("div", {}, line);
  const frames = html("ol", { class: "frames" }, stack.frames.map(frameRow), cut && html("li", {}, quiet(cut)));
  return html("details", { open: isOpen }, html("summary", {}, line), frames);
}

function stackRows(stacks) {
  const rest = stacks.slice(SHOWN_STACKS);
  const restTime = rest.reduce((sum, stack) => sum + stack.time, 0);
  return [
    ...stacks.slice(0, SHOWN_STACKS).map((stack, rank) => stackRow(stack, rank === 0)),
    rest.length > 0 && html("div", {}, timed(restTime, quiet(`in ${counted(rest.length, "lighter stack")}`))),
  ];
}

export function insideStacks({ stacks, unseen, in_kernel }) {
  const words = in_kernel ? `unseen, ${time(in_kernel)} of it in the kernel` : "unseen";
  return html("div", {}, stackRows(stacks), unseen > 0 && html("div", {}, timed(unseen, quiet(words))));
}

export function otherThread(other) {
  const name = other.thread ? ` "${other.thread}"` : "";
  const who = `${RELATIONS[other.relation]} thread ${other.tid}${name} of process ${other.pid}`;
  const meanwhile = other.stacks.length > 0 ? " Meanwhile that thread spent:" : "";
  const sentence = `${who}, which accounts for ${time(other.time)}.${meanwhile}`;
  return html("div", {}, html("p", {}, sentence), stackRows(other.stacks));
}
