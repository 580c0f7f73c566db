import { svg } from "./dom.js";
import { cost, counted } from "./units.js";

export const PLOT = { left: 12, right: 548, top: 22, bottom: 132 };

// Maps costs to a span of pixels, in proportion to their logarithms.
export function logScale(least, most, from, to) {
  const [low, high] = [Math.log(Math.max(least, 1) / 1.3), Math.log(Math.max(most, 1) * 1.3)];
  const place = (value) => from + ((Math.log(Math.max(value, 1)) - low) / (high - low)) * (to - from);
  const steps = high - low < 5 ? [1, 2, 5] : [1];
  const all = Array.from({ length: 20 }, (_, power) => steps.map((step) => step * 10 ** power)).flat();
  const ticks = all.filter((tick) => Math.log(tick) >= low && Math.log(tick) <= high);
  return { place, ticks: ticks.filter((_, index) => index % Math.ceil(ticks.length / 7) === 0) };
}

export function chart(label, scale, tickText, ...parts) {
  const ticks = scale.ticks.flatMap((tick) => {
    const x = scale.place(tick);
    const line = svg("line", { class: "axis", x1: x, x2: x, y1: PLOT.top, y2: PLOT.bottom + 4 });
    return [line, svg("text", { x, y: PLOT.bottom + 18, "text-anchor": "middle" }, tickText(tick))];
  });
  return svg("svg", { class: "chart", viewBox: "-14 0 588 156", role: "group", "aria-label": label }, ticks, ...parts);
}

// Heights are logarithmic too, or the few slow calls could not be seen.
export function histogram(entry, openCall) {
  const scale = logScale(entry.min, entry.max, PLOT.left, PLOT.right);
  const tallest = Math.log1p(entry.histogram.reduce((most, bucket) => Math.max(most, bucket[2]), 0));
  const columns = entry.histogram.map(([low, high, calls]) => {
    const [x, height] = [scale.place(low), (Math.log1p(calls) / tallest) * (PLOT.bottom - PLOT.top)];
    const title = svg("title", {}, `${counted(calls, "call")} of about ${cost((low + high) / 2, entry.unit)}`);
    return svg(
      "rect",
      { class: "column", x, y: PLOT.bottom - height, width: Math.max(scale.place(high + 1) - x, 1), height },
      title,
    );
  });
  const marks = entry.worst.slice(0, 50).map((call, index) => {
    const label = `${cost(call.cost, entry.unit)} ${call.description}`;
    const onclick = () => openCall(index);
    const onkeydown = (event) => event.key === "Enter" && onclick();
    const d = `M${scale.place(call.cost)} 18l-6 -12h12z`;
    return svg(
      "path",
      { class: "mark", d, role: "button", tabindex: 0, "aria-label": label, onclick, onkeydown },
      svg("title", {}, label),
    );
  });
  const tickText = (tick) => cost(tick, entry.unit).replace(/\.0+ /, " ");
  return chart("Calls by cost, with the worst marked", scale, tickText, columns, marks);
}
