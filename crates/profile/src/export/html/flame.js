import { box, byId } from "./dom.js";
import { counted, time } from "./units.js";

// Narrower boxes are left out, which bounds the work however large the tree is.
const NARROWEST = 0.002;
const DEEPEST = 80;

// Node zero is the root. Gives each node's children, the heaviest first.
export function childrenOf(flame) {
  const children = flame.parent.map(() => []);
  for (let node = 1; node < children.length; node++) children[flame.parent[node]].push(node);
  for (const siblings of children) siblings.sort((a, b) => flame.weight[b] - flame.weight[a]);
  return children;
}

export function drawFlame(flame, children, { zoomed, query, selected }, zoomTo) {
  const boxes = [];
  let deepest = 0;
  const add = (node, left, width, depth) => {
    const name = node === 0 ? "all" : flame.names[flame.name[node]];
    const weight = flame.sampled ? counted(flame.weight[node], "sample") : time(flame.weight[node]);
    const title = `${name}: ${weight}, ${((100 * flame.weight[node]) / flame.weight[0]).toFixed(1)}%${node === 0 ? "" : `, ${counted(flame.calls[node], "call")}`}`;
    const element = box(
      "button",
      { name, left, width, depth },
      { type: "button", id: `node-${node}`, title, onclick: () => zoomTo(node) },
    );
    element.classList.toggle("chosen", node !== 0 && flame.id[node] === selected?.id);
    element.classList.toggle("faded", !name.toLowerCase().includes(query));
    boxes.push(element);
    deepest = Math.max(deepest, depth);
  };
  const addWithChildren = (node, left, depth, last) => {
    const width = flame.weight[node] / flame.weight[zoomed];
    if (!(width >= NARROWEST) || depth > last) return;
    add(node, left, width, depth);
    let next = left;
    for (const child of children[node]) {
      addWithChildren(child, next, depth + 1, last);
      next += flame.weight[child] / flame.weight[zoomed];
    }
  };
  const above = [];
  for (let node = zoomed; node !== 0; node = flame.parent[node]) above.unshift(flame.parent[node]);
  for (const [depth, node] of above.entries()) add(node, 0, 1, depth);
  addWithChildren(zoomed, 0, above.length, above.length + DEEPEST);
  byId("flame").replaceChildren(...boxes);
  byId("flame").style.height = `${22 * (deepest + 1)}px`;
  byId("unzoom").disabled = zoomed === 0;
}
