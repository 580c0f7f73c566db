import { callCard, described } from "./call.js";
import { histogram } from "./charts.js";
import { byId, html, link, quiet, simpleTable } from "./dom.js";
import { growth } from "./growth.js";
import { cost, count, counted, overMedian } from "./units.js";

function groupTable(entry) {
  const groups = entry.groups.toSorted((a, b) => b.total - a.total).slice(0, 200);
  const row = (group) => [
    html("code", {}, group.key),
    (group.complete ? "" : "≥ ") + count(group.calls),
    ...[group.total, group.total / group.calls, group.max].map((figure) => cost(figure, entry.unit)),
  ];
  return html("div", { class: "card call" }, simpleTable(["key", "calls", "total", "mean", "max"], groups.map(row)));
}

export function showFunction(entry) {
  const cards = entry.worst.map((call) => callCard(call, entry));
  const openCall = (index) => {
    cards[index].open = true;
    cards[index].querySelector("summary").focus();
  };
  const percentiles = ["min", "p50", "p90", "p99", "p999", "max"].map(
    (name) => `${name} ${cost(entry[name], entry.unit)}`,
  );
  const exceptions = ["unwound", "untimed"]
    .filter((name) => entry[name] > 0)
    .map((name) => `${count(entry[name])} ${name}`);
  const about = [entry.module || entry.kind, counted(entry.calls, "call"), ...exceptions, `by ${entry.sampler}`].join(
    " · ",
  );
  const spread =
    entry.histogram.length > 0 &&
    html("div", { class: "card" }, html("p", {}, percentiles.join(" · ")), histogram(entry, openCall));
  if (cards.length > 0) cards[0].open = true;
  const parts = [
    html("h2", {}, `${entry.name} `, quiet(about)),
    html("div", { class: "cards" }, spread, growth(entry)),
    ...cards,
  ];
  byId("detail").replaceChildren(...parts, ...(entry.groups ? [groupTable(entry)] : []));
}

export function headline(entry, select) {
  const [call] = entry.worst;
  return html(
    "article",
    { class: "card headline" },
    html(
      "div",
      { class: "line" },
      html("span", { class: "cost" }, cost(call.cost, entry.unit)),
      link(entry.label, select),
      quiet(overMedian(call.cost, entry.p50)),
    ),
    html("p", {}, html("code", {}, described(call))),
    html("p", { class: "quiet" }, call.cause ?? ""),
  );
}
