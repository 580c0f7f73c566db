// The tree of profiled calls, as a flame graph that leads to functions.

/** @import { Entry } from "../model.js" */
/** @import { Flame } from "./flame.js" */
import { address, addressWith, chosen } from "../base/address.js";
import { card, html, joined, link, refill, section } from "../base/dom.js";
import { follow } from "../base/navigation.js";
import { callAddress, entriesById, entryAddress, keptCalls, profile } from "../base/profile.js";
import { cost, counted, percent, plural, time } from "../base/units.js";
import { legend } from "./axis.js";
import { childrenOf, flameGraph, pathTo, zoomedNode } from "./flame.js";

const MOST_MARKED = 100;
const SHADES = 4;
const { tree } = profile;

/** @param {number} node */
export const entryAt = (node) => entriesById.get(tree.id[node] ?? -1);

/** @param {number} node */
function waysToWorstCalls(node) {
  const entry = entryAt(node);
  if (!entry) return undefined;
  const [worst] = keptCalls(entry);
  const href = address({ function: entry.label, zoom: node });
  return [
    link(
      entry.label === chosen("function") ? entryAddress(entry) : href,
      worst ? `Its worst ${plural(entry.noun)}` : "Its figures",
    ),
    worst && link(callAddress(worst), `The worst: ${cost(worst.call.cost, entry.unit)}`),
  ];
}

/** @type {Flame} */
const callTree = {
  parent: tree.parent,
  weight: tree.weight,
  children: childrenOf(tree.parent, tree.weight),
  name: (node) => (node === 0 ? "all" : tree.names[tree.name[node]]),
  kind: (node) => (node === 0 ? "library" : `own shade-${tree.name[node] % SHADES}`),
  figures: (node) => {
    const weight = tree.sampled ? counted(tree.weight[node], "sample") : time(tree.weight[node]);
    const share = `${percent(tree.weight[node], tree.weight[0])} of all`;
    return joined([weight, node !== 0 && share, node !== 0 && counted(tree.calls[node], "call")], ", ");
  },
  more: waysToWorstCalls,
};

/**
 * Heaviest first.
 * @param {(node: number) => boolean} isWanted
 */
const nodesWhere = (isWanted) =>
  [...tree.parent.keys()]
    .filter((node) => node !== 0 && isWanted(node))
    .sort((a, b) => tree.weight[b] - tree.weight[a]);

/** @param {Entry} entry */
export const nodesOf = (entry) => nodesWhere((node) => tree.id[node] === entry.id);

/**
 * Whether each node is above or under the zoomed one.
 * @param {number} zoomed
 */
function nodesInSight(zoomed) {
  const isInSight = new Uint8Array(tree.parent.length);
  isInSight[zoomed] = 1;
  for (let node = zoomed + 1; node < isInSight.length; node++) isInSight[node] = isInSight[tree.parent[node]];
  for (const node of pathTo(callTree, zoomed)) isInSight[node] = 1;
  return isInSight;
}

/** Gives a function's address, which keeps the graph's zoom if the function can be seen in it. */
export function addressesKeepingZoom() {
  const zoom = zoomedNode(callTree, "zoom");
  if (zoom === 0) return entryAddress;
  const isInSight = nodesInSight(zoom);
  const ids = new Set(tree.id.filter((_, node) => isInSight[node]));
  return (/** @type {Entry} */ entry) => address({ function: entry.label, zoom: ids.has(entry.id) ? zoom : undefined });
}

/** How often the sampler found each function innermost, by its id. */
export function ownSamples() {
  /** @type {Map<number | null, number>} */
  const samples = new Map();
  for (let node = 1; node < tree.parent.length; node++) {
    const below = callTree.children[node].reduce((sum, child) => sum + tree.weight[child], 0);
    samples.set(tree.id[node], (samples.get(tree.id[node]) ?? 0) + tree.weight[node] - below);
  }
  return samples;
}

/** @param {number[]} nodes */
function markable(nodes) {
  const isInSight = nodesInSight(zoomedNode(callTree, "zoom"));
  return nodes.filter((node) => isInSight[node]).slice(0, MOST_MARKED);
}

/** @type {(marked: () => number[], key: HTMLElement) => HTMLElement | undefined} */
const treeSection = (marked, key) => {
  // The root and one function say nothing.
  if (tree.parent.length <= 2 || !(tree.weight[0] > 0)) return undefined;
  const heading = tree.sampled ? "Flame graph of all samples" : "Flame graph of all calls";
  return section("tree", heading, card(flameGraph(callTree, { key: "zoom", label: heading, marked }), key));
};

/** @param {string} query In lower case. */
const nodesMatching = (query) => {
  const matches = tree.names.map((name) => name.toLowerCase().includes(query));
  return nodesWhere((node) => matches[tree.name[node]]);
};

/** @param {() => string} query */
export function treeWithMatches(query) {
  const key = html("div");
  follow(() => refill(key, query() && legend([["marked", "matches the search"]])));
  return treeSection(() => (query() ? markable(nodesMatching(query())) : []), key);
}

/** @param {Entry} entry */
export function treeWithFunction(entry) {
  const nodes = nodesOf(entry);
  if (nodes.length === 0) return undefined;
  const key = html("div", { class: "line" });
  follow(() => {
    const marked = markable(nodes).length;
    const places = counted(nodes.length, "place");
    const meaning = `${entry.label}, in ${marked < nodes.length ? `${marked} of its ${places}` : places}`;
    const zoomIn = link(addressWith({ zoom: nodes[0] }), nodes.length > 1 ? "Zoom to the heaviest" : "Zoom to it");
    refill(key, legend([["marked", meaning]]), zoomedNode(callTree, "zoom") !== nodes[0] && zoomIn);
  });
  return treeSection(() => markable(nodes), key);
}
