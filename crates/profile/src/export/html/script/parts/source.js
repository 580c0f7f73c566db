// The source around the lines that a cause names.

/** @import { Line, Source } from "../model.js" */
import { code, html, remark, section } from "../base/dom.js";
import { profile } from "../base/profile.js";

const AROUND = 4;
const MOST_EXCERPTS = 3;

/** @typedef {{source: Source, numbers: number[]}} Excerpt */

/** @param {Line} line */
const sourceOf = ([file, number]) =>
  profile.sources.find(
    (source) => source.file === file && source.first_line <= number && number < source.first_line + source.lines.length,
  );

/**
 * Lines that are near each other share one.
 * @param {Line[]} lines
 */
function excerptsOf(lines) {
  /** @type {Excerpt[]} */
  const excerpts = [];
  for (const named of lines) {
    const source = sourceOf(named);
    const [, number] = named;
    const near = excerpts.find((known) => known.source === source && Math.abs(known.numbers[0] - number) <= AROUND);
    if (near) near.numbers.push(number);
    else if (source) excerpts.push({ source, numbers: [number] });
  }
  return excerpts.slice(0, MOST_EXCERPTS);
}

/** @param {Excerpt} excerpt */
function excerptCard({ source, numbers }) {
  const first = Math.max(Math.min(...numbers) - AROUND, source.first_line);
  const texts = source.lines.slice(first - source.first_line, Math.max(...numbers) + AROUND + 1 - source.first_line);
  const rows = texts.map((text, index) => {
    const number = html("span", { class: "number" }, String(first + index));
    return html(numbers.includes(first + index) ? "mark" : "div", {}, number, html("code", {}, text));
  });
  const caption = html("figcaption", {}, code(`${source.file}:${numbers.join(", ")}`));
  return html("figure", { class: "card source" }, caption, rows);
}

/** @param {Line[]} lines The most to blame first. */
export function sourceSection(lines) {
  if (lines.length === 0) return undefined;
  const excerpts = excerptsOf(lines);
  if (excerpts.length > 0)
    return section("source", "Source", html("div", { class: "cards wide" }, excerpts.map(excerptCard)));
  const [file, number] = lines[0];
  const how = code("slowcall report --source-root DIR");
  return remark("The profile lacks the source of ", code(`${file}:${number}`), ". ", how, " reads it from a folder.");
}
