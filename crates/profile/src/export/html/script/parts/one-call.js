// The sections that a finished call and one in flight share.

/** @import { AnyCall, WaitedFor } from "../model.js" */
/** @import { Content } from "../base/dom.js" */
import { card, code, html, link, section } from "../base/dom.js";
import { entryAddress, entryNamed, threadName, timeInRun } from "../base/profile.js";
import { dateOf, sumOf, time } from "../base/units.js";
import { stackGraph } from "../charts/stack-tree.js";
import { stackRows } from "./stacks.js";

const RELATIONS = { owner: "It waited for", waker: "It was woken by", rival: "It was preempted by" };
/** A longer path loses its middle. */
const LONGEST_PATH = 12;

/** @param {WaitedFor | undefined} holder */
export function holderSection(holder) {
  if (!holder) return undefined;
  const who = `${RELATIONS[holder.relation]} ${threadName(holder)} of process ${holder.pid}`;
  const sentence = `${who}, which accounts for ${time(holder.time)}.`;
  const unseen = Math.max(holder.time - sumOf(holder.stacks, (stack) => stack.time), 0);
  const graph = stackGraph([{ stacks: holder.stacks, unseen }], {
    root: `${threadName(holder)}, meanwhile`,
    key: "holder",
  });
  return section(
    "holder",
    "Who kept it waiting",
    html("p", {}, sentence),
    graph && card(graph, stackRows(holder.stacks)),
  );
}

/** @param {AnyCall} call */
export function stacksSection({ inside }) {
  return section("stacks", "Stacks inside it", Boolean(inside?.stacks.length) && card(stackRows(inside?.stacks ?? [])));
}

/** @param {string[]} path */
function pathLinks(path) {
  /** @type {(name: string) => Content} */
  const step = (name) => {
    const entry = entryNamed(name);
    return entry ? link(entryAddress(entry), name) : name;
  };
  const half = LONGEST_PATH / 2;
  const steps =
    path.length > LONGEST_PATH
      ? [...path.slice(0, half).map(step), `(${path.length - LONGEST_PATH} more)`, ...path.slice(-half).map(step)]
      : path.map(step);
  return html(
    "span",
    {},
    steps.flatMap((content, index) => [index > 0 && " › ", content]),
  );
}

/**
 * What it was working on, where, and when.
 * @type {(call: AnyCall) => [string, Content][]}
 */
export const commonFacts = (call) => {
  // A question mark alone is a description that could not be read.
  const context = call.context.filter((description) => description !== "" && description !== "?");
  const registers = (call.arguments ?? []).map((value, index) => `arg${index}=${value}`);
  const { started = 0 } = call;
  const inRun = timeInRun(started) && `, ${timeInRun(started)} into the run`;
  return [
    ["Working on", code(call.description)],
    ["Argument registers", code(registers.join(" "))],
    ["Inside", call.path.length > 1 && pathLinks(call.path.slice(0, -1))],
    ["Which was working on", code(context.join(" › "))],
    ["Began", started > 0 && dateOf(started) + inRun],
    ["Where", call.pid > 0 && `${threadName(call)} of process ${call.pid}`],
  ];
};
