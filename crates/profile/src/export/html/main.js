import { described } from "./call.js";
import { showCauses } from "./causes.js";
import { byId, html, quiet } from "./dom.js";
import { childrenOf, drawFlame } from "./flame.js";
import { headline, showFunction } from "./function.js";
import { otherThread, stackRow } from "./stacks.js";
import { drawTable, ranked } from "./table.js";
import { counted, time } from "./units.js";

const HEADLINES = 3;

const data = JSON.parse(byId("data").textContent);
const tree = childrenOf(data.flame);
const state = { column: data.sort, isReversed: false, query: "", selected: null, zoomed: 0 };

function redraw() {
  drawTable(data.functions, state, { sortBy: sortTable, select: selectFunction });
  drawFlame(data.flame, tree, state, zoom);
}

function sortTable(column) {
  Object.assign(state, { column, isReversed: state.column === column && !state.isReversed });
  redraw();
}

function selectFunction(entry) {
  state.selected = entry;
  showFunction(entry);
  redraw();
}

function zoom(node) {
  state.zoomed = node;
  const entry = node !== 0 && data.functions.find((candidate) => candidate.id === data.flame.id[node]);
  // The details above change height, and the graph should stay under the pointer.
  const top = byId("flame").getBoundingClientRect().top;
  if (entry) selectFunction(entry);
  else redraw();
  window.scrollBy(0, byId("flame").getBoundingClientRect().top - top);
  byId(`node-${node}`)?.focus({ preventScroll: true });
}

function describeRun() {
  const called = data.functions.filter((entry) => entry.calls > 0);
  const facts = [
    `${counted(
      called.reduce((sum, entry) => sum + entry.calls, 0),
      "call",
    )} of ${counted(called.length, "function")} in ${time(data.duration)}`,
    data.host,
    data.started > 0 && new Date(data.started / 1e6).toUTCString(),
    data.exit_status !== null && `exit ${data.exit_status}`,
    data.window && `worst calls of the last ${time(data.window)}`,
  ];
  byId("title").textContent = data.title;
  byId("about").textContent = facts.filter((fact) => fact).join(" · ");
  byId("caveats").textContent = data.caveats.trim();
  byId("caveats-section").hidden = data.caveats.trim() === "";
  byId("flame-section").hidden = !(data.flame.weight[0] > 0);
  const openCall = (call) =>
    html(
      "li",
      {},
      html(
        "div",
        { class: "line" },
        html("span", { class: "cost" }, time(call.elapsed)),
        call.path.join(" › "),
        html("code", {}, described(call)),
        quiet(`thread ${call.tid}`),
      ),
      html(
        "div",
        { class: "frames" },
        call.why && html("p", {}, call.why),
        call.stuck && stackRow(call.stuck, false),
        call.waited_for && otherThread(call.waited_for),
      ),
    );
  byId("open-calls").append(
    ...data.in_flight
      .toSorted((a, b) => b.elapsed - a.elapsed)
      .slice(0, 50)
      .map(openCall),
  );
  byId("in-flight").hidden = data.in_flight.length === 0;
}

function showAnswer() {
  const withWorst = ranked(data.functions, data.sort).filter((entry) => entry.worst.length > 0);
  const chosen = withWorst.filter((entry) => !entry.role);
  const first = (chosen.length > 0 ? chosen : withWorst).slice(0, HEADLINES);
  const open = (entry) => () => {
    selectFunction(entry);
    byId("detail").focus();
  };
  showCauses(data.functions, open);
  byId("headlines").append(...first.map((entry) => headline(entry, open(entry))));
  byId("answer").hidden = first.length === 0;
  if (first.length > 0) selectFunction(first[0]);
  else redraw();
}

byId("search").addEventListener("input", (event) => {
  state.query = event.target.value.toLowerCase();
  redraw();
});
byId("unzoom").addEventListener("click", () => zoom(0));
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== byId("search")) {
    event.preventDefault();
    byId("search").focus();
  } else if (event.key === "Escape" && state.zoomed !== 0) {
    zoom(0);
  }
});
describeRun();
showAnswer();
