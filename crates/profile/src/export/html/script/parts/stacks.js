// Stacks as lists of frames.

/** @import { Frame, Stack } from "../model.js" */
import { code, figure, fillInPages, html, quiet } from "../base/dom.js";
import { baseName, frameName, nameAndLine, stateWords, tellingFrame, withLibrariesFolded } from "../base/frames.js";
import { counted, time } from "../base/units.js";

const FIRST_STACKS = 5;

/** @param {Frame} frame */
function frameRow(frame) {
  const place = frame.file ? baseName(frame.file) + (frame.line ? `:${frame.line}` : "") : frame.module;
  const attributes = { class: frame.own ? "line own-frame" : "line", title: frame.file };
  return html("li", attributes, code(frameName(frame)), quiet(frame.inlined && "inlined"), quiet(place));
}

/** @param {Frame[]} frames */
const foldedRow = (frames) =>
  html(
    "li",
    {},
    html(
      "details",
      {},
      html("summary", {}, quiet(counted(frames.length, "library frame"))),
      html("ol", { class: "frames" }, frames.map(frameRow)),
    ),
  );

/**
 * Innermost first.
 * @type {(frames: Frame[], isCut?: boolean) => HTMLElement}
 */
export const frameList = (frames, isCut = false) =>
  html(
    "ol",
    { class: "frames" },
    withLibrariesFolded(frames).map((part) => (Array.isArray(part) ? foldedRow(part) : frameRow(part))),
    isCut && html("li", {}, quiet("The stack is cut here: its outer frames are unknown.")),
  );

/** @type {(stack: Stack, isOpen: boolean) => HTMLElement} */
export const stackRow = (stack, isOpen) => {
  const frame = tellingFrame(stack);
  const place = frame ? code(nameAndLine(frame)) : quiet(stack.cut && "in other stacks");
  const [leaf] = stack.frames;
  const isInLeaf = stack.state === "running" && leaf !== frame;
  const state = html("span", {}, stateWords(stack));
  const words = html(
    "span",
    { class: "line" },
    figure(time(stack.time)),
    state,
    place,
    isInLeaf && quiet(`in ${frameName(leaf)}`),
  );
  if (!frame) return html("div", { class: "frameless" }, words);
  return html("details", { open: isOpen && "" }, html("summary", {}, words), frameList(stack.frames, stack.cut));
};

/** @param {Stack[]} stacks The longest first. */
export function stackRows(stacks) {
  const rows = html("div");
  const more = fillInPages(rows, stacks, FIRST_STACKS, (stack, index) => stackRow(stack, index === 0));
  return html("div", { class: "stacks" }, rows, more);
}
