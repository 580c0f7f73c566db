// The start: what is slow, how often and why, and then every function.

/** @import { View } from "../base/navigation.js" */
import { button, card, html, joined, section } from "../base/dom.js";
import { calledEntries, keptCalls, profile } from "../base/profile.js";
import { dateOf, plural, time } from "../base/units.js";
import { treeWithMatches } from "../charts/call-tree.js";
import { callCards, inFlightSection } from "../parts/calls.js";
import { causesSection } from "../parts/causes.js";
import { costliestFirst, functionsSection, searchText } from "../parts/functions.js";

const HEADLINES = 3;
/** @type {Record<string, string>} */
const SHORT_NAMES = { causes: "Causes", "in-flight": "In flight", tree: "Flame graph", caveats: "Caveats" };

/** The worst calls of the functions that have no causes to speak for them. */
function headlines() {
  const withWorst = costliestFirst(calledEntries.filter((entry) => entry.worst.length > 0));
  const chosenOnes = withWorst.filter((entry) => !entry.role);
  const hasCauses = withWorst.some((entry) => entry.causes);
  const candidates = chosenOnes.length > 0 ? chosenOnes : withWorst;
  // A function that was watched and never late is no rival to one that has causes.
  const entries = candidates.filter((entry) => !entry.causes && !(hasCauses && (entry.late || entry.background)));
  const [first] = entries;
  if (!first) return undefined;
  const calls = entries.length === 1 ? keptCalls(first) : entries.map((entry) => keptCalls(entry)[0]);
  const noun = entries.every((entry) => entry.noun === first.noun) ? first.noun : "call";
  return section("worst", `Worst ${plural(noun)}`, callCards(calls.slice(0, HEADLINES), { isNamed: true }));
}

/** They come as in the text report: headings, and indented lines under those. */
function caveatsSection() {
  const lines = profile.caveats.split("\n").filter((text) => text !== "");
  const paragraphs = lines.map((text, index) => {
    const indent = text.length - text.trimStart().length;
    const isHeading = indent === 0 && lines[index + 1]?.startsWith(" ");
    return isHeading ? html("h3", {}, text) : html("p", { style: `margin-left:${indent}ch` }, text.trimStart());
  });
  return section("caveats", "What the figures leave out", paragraphs.length > 0 && card(paragraphs));
}

/** @param {HTMLElement[]} sections */
function contents(sections) {
  const jumps = sections.map((part) => {
    const heading = /** @type {HTMLElement} */ (part.querySelector("h2"));
    return button(SHORT_NAMES[part.id] ?? heading.textContent, () => {
      part.scrollIntoView();
      heading.focus();
    });
  });
  return sections.length > 3 && html("nav", { class: "contents", "aria-label": "Sections" }, jumps);
}

/**
 * @param {string} [notice] Why this is not the view that the address names.
 * @returns {View}
 */
export function overview(notice) {
  const about = joined([
    profile.counted + (profile.duration > 0 ? ` in ${time(profile.duration)}` : ""),
    profile.host,
    profile.started > 0 && dateOf(profile.started),
    profile.exit_status !== null && `exit ${profile.exit_status}`,
    profile.window !== null && `worst calls of the last ${time(profile.window)}`,
  ]);
  const command = profile.next_command && html("pre", { class: "command" }, profile.next_command);
  const sections = [
    causesSection(calledEntries, { isNamed: true }),
    headlines(),
    inFlightSection(() => true),
    functionsSection(),
    treeWithMatches(searchText),
    section("next", "Next step", profile.next_step && card(html("p", {}, profile.next_step), command)),
    caveatsSection(),
  ].filter((part) => part !== undefined);
  const parts = [
    notice && html("p", { class: "notice", role: "alert" }, notice),
    html("h1", { tabindex: -1, class: "name" }, profile.title),
    html("p", { class: "quiet" }, about),
    contents(sections),
    sections,
  ];
  return { title: profile.title, parts };
}
