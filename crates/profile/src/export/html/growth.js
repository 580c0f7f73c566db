import { chart, logScale, PLOT } from "./charts.js";
import { html, svg } from "./dom.js";
import { cost, count } from "./units.js";

// The slope of the best line through points, and how much of their variation it explains.
function fit(points) {
  const mean = (axis) => points.reduce((sum, point) => sum + point[axis], 0) / points.length;
  const means = [mean(0), mean(1)];
  const moment = (a, b) => points.reduce((sum, point) => sum + (point[a] - means[a]) * (point[b] - means[b]), 0);
  return { slope: moment(0, 1) / moment(0, 0), explained: moment(0, 1) ** 2 / (moment(0, 0) * moment(1, 1)) };
}

// Mean cost against a bucketed argument, from `--by 'NAME: {VALUE|pow2}'`, if the one follows the other.
export function growth(entry) {
  const groups = (entry.groups ?? []).filter((group) => group.number > 0 && group.total > 0);
  const points = groups
    .map((group) => [group.number, group.total / group.calls, group.key])
    .sort((a, b) => a[0] - b[0]);
  const { slope, explained } = fit(points.map(([size, mean]) => [Math.log(size), Math.log(mean)]));
  if (points.length < 3 || !(explained >= 0.7 && Math.abs(slope) >= 0.2)) return null;
  const means = points.map((point) => point[1]);
  const across = logScale(points[0][0], points.at(-1)[0], PLOT.left, PLOT.right);
  const up = logScale(Math.min(...means), Math.max(...means), PLOT.bottom, PLOT.top);
  const places = points.map(([size, mean]) => [across.place(size), up.place(mean)]);
  const dots = places.map(([cx, cy], index) =>
    svg(
      "circle",
      { class: "mark", cx, cy, r: 4 },
      svg("title", {}, `${points[index][2]}: ${cost(means[index], entry.unit)}`),
    ),
  );
  const curve = svg("polyline", { class: "curve", points: places.join(" ") });
  const range = `from ${cost(means[0], entry.unit)} to ${cost(means.at(-1), entry.unit)}`;
  return html(
    "div",
    { class: "card", id: "growth" },
    html("p", {}, `The mean cost goes ${range}, about as the key to the power ${slope.toFixed(1)}`),
    chart("Mean cost against the key", across, count, curve, dots),
  );
}
