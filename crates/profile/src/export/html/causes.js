import { callCard } from "./call.js";
import { byId, html, link, quiet } from "./dom.js";
import { cost, counted } from "./units.js";

const SHOWN_CAUSES = 5;
const MOST_CAUSES = 200;

function causeCard({ cause, entry }, open) {
  return html(
    "article",
    { class: "card call" },
    html(
      "div",
      { class: "line" },
      html("span", { class: "cost" }, cost(cause.total, entry.unit)),
      link(entry.label, open(entry)),
      quiet(`${counted(cause.calls, "call")}, max ${cost(cause.max, entry.unit)}`),
    ),
    html("p", {}, cause.why),
    cause.worst && callCard(cause.worst, entry),
  );
}

// `open` gives the handler that shows a function.
export function showCauses(functions, open) {
  const causes = functions
    .flatMap((entry) => (entry.causes ?? []).map((cause) => ({ cause, entry })))
    .toSorted((a, b) => Boolean(a.entry.background) - Boolean(b.entry.background) || b.cause.total - a.cause.total);
  const calls = causes.reduce((sum, { cause }) => sum + cause.calls, 0);
  const cards = (from, to) => causes.slice(from, to).map((row) => causeCard(row, open));
  byId("causes").hidden = causes.length === 0;
  byId("causes-heading").textContent = `Causes of ${counted(calls, "late call")}, by total time`;
  byId("causes").append(...cards(0, SHOWN_CAUSES));
  if (causes.length <= SHOWN_CAUSES) return;
  const shown = Math.min(causes.length, MOST_CAUSES);
  const more = link(`Show ${counted(shown - SHOWN_CAUSES, "more cause")}`, () =>
    more.replaceWith(...cards(SHOWN_CAUSES, shown)),
  );
  byId("causes").append(more);
}
