// A flame graph that zooms by mouse or by keys, and keeps its zoom in the address.

/** @import { Child } from "../base/dom.js" */
import { addressWith, chosen } from "../base/address.js";
import { button, html, line, refill } from "../base/dom.js";
import { withArrowKeys } from "../base/keys.js";
import { follow, go } from "../base/navigation.js";
import { asPercent } from "./axis.js";

/**
 * Node zero is the root, and a node comes after its parent.
 * @typedef {object} Flame
 * @property {number[]} parent
 * @property {number[]} weight
 * @property {number[][]} children Heaviest first.
 * @property {(node: number) => string} name
 * @property {(node: number) => string} kind The classes that colour its box.
 * @property {(node: number) => string} figures
 * @property {(node: number) => Child} [more] What the bar over the graph adds when it is chosen.
 */
/** @typedef {{node: number, left: number, width: number, depth: number}} FlameBox */

// Narrower boxes are left out, which bounds the work however large the tree is.
const NARROWEST = 0.002;
const DEEPEST = 80;

/** @type {(parent: number[], weight: number[]) => number[][]} */
export const childrenOf = (parent, weight) => {
  const children = parent.map(() => /** @type {number[]} */ ([]));
  for (let node = 1; node < parent.length; node++) children[parent[node]].push(node);
  for (const siblings of children) siblings.sort((a, b) => weight[b] - weight[a]);
  return children;
};

/**
 * From the root down to the node.
 * @type {(flame: Flame, node: number) => number[]}
 */
export const pathTo = (flame, node) => {
  const path = [node];
  for (let above = node; above !== 0; above = flame.parent[above]) path.push(flame.parent[above]);
  return path.reverse();
};

/** @type {(flame: Flame, key: string) => number} */
export const zoomedNode = (flame, key) => {
  const node = Number(chosen(key) ?? 0);
  return Number.isInteger(node) && node > 0 && node < flame.parent.length ? node : 0;
};

/**
 * The marked nodes and their callers are placed however narrow or deep they are.
 * @type {(flame: Flame, zoomed: number, marked: number[]) => FlameBox[]}
 */
const placeBoxes = (flame, zoomed, marked) => {
  const needed = new Set(marked.flatMap((node) => pathTo(flame, node)));
  const above = pathTo(flame, zoomed).slice(0, -1);
  const boxes = above.map((node, depth) => ({ node, left: 0, width: 1, depth }));
  const pending = [{ node: zoomed, left: 0, width: 1, depth: above.length }];
  for (let box = pending.pop(); box; box = pending.pop()) {
    boxes.push(box);
    const depth = box.depth + 1;
    const shown = [];
    let left = box.left;
    for (const node of flame.children[box.node]) {
      const width = flame.weight[node] / flame.weight[zoomed] || 0;
      const isInSight = width >= NARROWEST && depth <= above.length + DEEPEST;
      if (isInSight || needed.has(node)) shown.push({ node, left, width, depth });
      left += width;
    }
    pending.push(...shown.reverse());
  }
  return boxes;
};

/**
 * Boxes are in the order of a walk down the tree, so a box's parent is the nearest one before it in the row above.
 * @type {import("../base/keys.js").Mover}
 */
const moveInTree = (boxes, index, key) => {
  const level = (/** @type {HTMLElement} */ box) => Number(box.ariaLevel) - Number(boxes[index].ariaLevel);
  const before = boxes.slice(0, index);
  const after = boxes.slice(index + 1);
  if (key === "ArrowUp") return before.findLast((box) => level(box) === -1);
  if (key === "ArrowDown") return after.slice(0, 1).find((box) => level(box) === 1);
  if (key === "ArrowLeft") return before.findLast((box) => level(box) === 0);
  if (key === "ArrowRight") return after.find((box) => level(box) === 0);
  return key === "Home" ? boxes[0] : boxes.at(-1);
};

/**
 * @param {Flame} flame
 * @param {{key: string, label: string, marked?: () => number[]}} options `key` is the zoom's in the address.
 */
export function flameGraph(flame, { key, label, marked = () => [] }) {
  const bar = html("div", { class: "flame-bar" });
  const graph = withArrowKeys(html("div", { class: "boxes", role: "tree", "aria-label": label }), moveInTree);
  const zoomTo = (/** @type {number} */ node) => go(addressWith({ [key]: node || undefined }));

  /** @type {(box: FlameBox, isZoomed: boolean, isMarked: boolean) => HTMLElement} */
  const boxElement = ({ node, left, width, depth }, isZoomed, isMarked) => {
    const title = `${flame.name(node)}: ${flame.figures(node)}`;
    const attributes = {
      class: `box ${flame.kind(node)}${isMarked ? " marked" : ""}`,
      style: `--left:${asPercent(left)};--width:${asPercent(width)};--row:${depth}`,
      role: "treeitem",
      tabindex: isZoomed ? 0 : -1,
      title,
      "aria-label": title,
      "aria-level": depth + 1,
      "aria-selected": String(isZoomed),
      onclick: () => zoomTo(node),
      onkeydown: (/** @type {KeyboardEvent} */ event) => {
        if (event.key !== "Enter" && event.key !== " " && event.key !== "Escape") return;
        event.preventDefault();
        zoomTo(event.key === "Escape" ? 0 : node);
      },
    };
    return html("div", attributes, flame.name(node));
  };

  /** @param {number} zoomed */
  const barContent = (zoomed) => {
    if (zoomed === 0) return html("span", { class: "quiet small" }, "Choose a box to zoom in. Arrow keys move.");
    const name = html("code", {}, flame.name(zoomed));
    return [line(name, flame.figures(zoomed), flame.more?.(zoomed)), button("Zoom out", () => zoomTo(0))];
  };

  const element = html("div", { class: "flame", "data-key": key }, bar, graph);
  follow(() => {
    const zoomed = zoomedNode(flame, key);
    const markedNodes = marked();
    const isMarked = new Set(markedNodes);
    const boxes = placeBoxes(flame, zoomed, markedNodes);
    const hadFocus = element.contains(document.activeElement);
    refill(bar, barContent(zoomed));
    refill(
      graph,
      boxes.map((box) => boxElement(box, box.node === zoomed, isMarked.has(box.node))),
    );
    graph.style.setProperty("--rows", String(boxes.reduce((rows, box) => Math.max(rows, box.depth + 1), 0)));
    if (hadFocus) /** @type {HTMLElement} */ (graph.querySelector("[tabindex='0']")).focus({ preventScroll: true });
  });
  return element;
}
