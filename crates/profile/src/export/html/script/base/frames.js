// What the page says about a sampled stack and its frames.

/** @import { Frame, Stack } from "../model.js" */
import { joined } from "./dom.js";

/** A shorter run of library frames is not worth folding. */
const SHORTEST_FOLD = 3;
/** @type {Record<string, string>} */
const LOCKS = {
  mutex: "a mutex",
  rwlock: "a read-write lock",
  condvar: "a condition variable",
  semaphore: "a semaphore",
  join: "a thread to end",
  gil: "the GIL",
};

/** @param {Frame} frame */
export const frameName = (frame) =>
  frame.function.startsWith("0x") && frame.module ? `${frame.module}+${frame.function}` : frame.function;

/** @param {string} file */
export const baseName = (file) => file.slice(file.lastIndexOf("/") + 1);

/** @param {Frame} frame */
export const nameAndLine = (frame) =>
  frame.file && frame.line ? `${frameName(frame)} (${baseName(frame.file)}:${frame.line})` : frameName(frame);

/** @param {Stack} stack */
export function stateWords(stack) {
  if (stack.state === "runnable") return "waiting for a CPU";
  if (stack.state === "running") return stack.page_faults ? "taking page faults" : "running";
  if (stack.lock) return joined([`waiting for ${LOCKS[stack.lock]}`, stack.on], ": ");
  return joined(["blocked", stack.syscall && `in ${stack.syscall}`, stack.on && `on ${stack.on}`], " ");
}

/**
 * The innermost of the program's own frames that says most, or else the leaf.
 * @type {(stack: Stack) => Frame | undefined}
 */
export const tellingFrame = ({ frames }) =>
  frames.find((frame) => frame.own && frame.line) ??
  frames.find((frame) => frame.own && !frame.function.startsWith("0x")) ??
  frames[0];

/**
 * Gathers the runs of library frames that only lead to the program's own code. Those that it called stay apart.
 * @param {Frame[]} frames Innermost first.
 * @returns {(Frame | Frame[])[]}
 */
export function withLibrariesFolded(frames) {
  const innermostOwn = frames.findIndex((frame) => frame.own);
  if (innermostOwn < 0) return frames;
  /** @type {(Frame | Frame[])[]} */
  const parts = frames.slice(0, innermostOwn);
  for (const frame of frames.slice(innermostOwn)) {
    const last = parts.at(-1);
    if (frame.own) parts.push(frame);
    else if (Array.isArray(last)) last.push(frame);
    else parts.push([frame]);
  }
  return parts.flatMap((part) => (Array.isArray(part) && part.length < SHORTEST_FOLD ? part : [part]));
}
