// Sampled stacks, or a call's profiled callees, as a flame graph.

/** @import { Call, Frame, Stack } from "../model.js" */
import { quiet } from "../base/dom.js";
import { frameName, nameAndLine, stateWords, withLibrariesFolded } from "../base/frames.js";
import { counted, percent, time } from "../base/units.js";
import { legend } from "./axis.js";
import { childrenOf, flameGraph } from "./flame.js";

/** @typedef {{name: string, kind: string, place?: string}} Step */
/** @typedef {{steps: Step[], time: number}} Branch */

/** @type {Record<string, string>} */
const MEANINGS = {
  own: "the program's own code",
  library: "a library or the system",
  blocked: "blocked",
  runnable: "waiting for a CPU",
  faulting: "page faults",
  unseen: "not seen",
};

/**
 * The program's own frames are told apart by line, since a line is what gets fixed.
 * @type {(part: Frame | Frame[]) => Step}
 */
const stepOf = (part) => {
  if (Array.isArray(part)) return { name: `(${counted(part.length, "library frame")})`, kind: "library" };
  if (!part.own) return { name: frameName(part), kind: "library", place: part.module };
  return { name: nameAndLine(part), kind: "own", place: part.file ?? part.module };
};

/** @param {Stack} stack */
export const stateKind = (stack) => (stack.page_faults ? "faulting" : stack.state);

/**
 * Starts at the profiled function if the stack has it, and otherwise at the program's own code.
 * @type {(stack: Stack, name: string | undefined) => Branch}
 */
const stackBranch = (stack, name) => {
  const { frames } = stack;
  const isProfiled = (/** @type {Frame} */ frame) =>
    frame.function === name || (frame.module === "[python]" && Boolean(name?.endsWith(`.${frame.function}`)));
  const profiled = frames.findLastIndex(isProfiled);
  const outermost = profiled >= 0 ? profiled : frames.findLastIndex((frame) => frame.own);
  const inside = outermost >= 0 ? frames.slice(0, outermost + 1) : frames;
  const steps = withLibrariesFolded(inside).map(stepOf).reverse();
  if (stack.cut && profiled < 0) {
    steps.unshift({ name: frames.length > 0 ? "(outer frames unknown)" : "(other stacks)", kind: "unseen" });
  }
  const kind = stateKind(stack);
  if (kind !== "running" || steps.length === 0) {
    steps.push({ name: stateWords(stack), kind: kind === "running" ? "library" : kind });
  }
  return { steps, time: stack.time };
};

/** @type {(root: string, branches: Branch[], key: string) => HTMLElement[] | undefined} */
const graphOf = (root, branches, key) => {
  /** @type {Step[]} */
  const steps = [{ name: root, kind: "root" }];
  const parent = [0];
  const weight = [0];
  /** @type {Map<string, number>} */
  const nodes = new Map();
  for (const branch of branches.filter((candidate) => candidate.time > 0)) {
    let node = 0;
    weight[0] += branch.time;
    for (const step of branch.steps) {
      const identity = `${node} ${step.kind} ${step.name}`;
      if (!nodes.has(identity)) {
        nodes.set(identity, steps.length);
        steps.push(step);
        parent.push(node);
        weight.push(0);
      }
      node = nodes.get(identity) ?? 0;
      weight[node] += branch.time;
    }
  }
  if (steps.length === 1) return undefined;
  /** @type {import("./flame.js").Flame} */
  const flame = {
    parent,
    weight,
    children: childrenOf(parent, weight),
    name: (node) => steps[node].name,
    kind: (node) => steps[node].kind,
    figures: (node) => `${time(weight[node])}, ${percent(weight[node], weight[0])}`,
    more: (node) => quiet(steps[node].place),
  };
  const used = Object.entries(MEANINGS).filter(([kind]) => steps.some((step) => step.kind === kind));
  return [flameGraph(flame, { key, label: `Flame graph of ${root}` }), legend(used)];
};

/**
 * @param {{stacks: Stack[], unseen?: number, in_kernel?: number}[]} samples They are added up.
 * @param {{root: string, key: string, name?: string}} options `name` is the profiled function's.
 */
export function stackGraph(samples, { root, key, name }) {
  const branches = samples.flatMap(({ stacks, unseen = 0, in_kernel = 0 }) => [
    ...stacks.map((stack) => stackBranch(stack, name)),
    { steps: [{ name: "not seen", kind: "unseen" }], time: unseen - in_kernel },
    { steps: [{ name: "in the kernel, not seen", kind: "unseen" }], time: in_kernel },
  ]);
  return samples.some(({ stacks }) => stacks.length > 0) ? graphOf(root, branches, key) : undefined;
}

/**
 * For a call that was not sampled.
 * @type {(call: Call, root: string) => HTMLElement[] | undefined}
 */
export const calleeGraph = ({ children, self = 0 }, root) => {
  if (!children) return undefined;
  const callees = children.map(({ name, total }) => ({ steps: [{ name, kind: "callee" }], time: total }));
  return graphOf(root, [...callees, { steps: [{ name: "its own code", kind: "own" }], time: self }], "stack");
};
