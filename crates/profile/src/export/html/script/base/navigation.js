// Keeps the page and the browser's history in step.

import { chosen, viewIdentity } from "./address.js";
import { fixed, refill } from "./dom.js";

/** @typedef {{title: string, parts: import("./dom.js").Child[]}} View */

/** @type {() => View} */
let buildView;
/** @type {string | undefined} */
let shownView;
/** @type {(() => void)[]} */
let followers = [];

/**
 * Calls `update` now, and whenever the address changes within the view that is being built.
 * @param {() => void} update
 */
export function follow(update) {
  followers.push(update);
  update();
}

/** Says whether it is another view. */
function showAddress() {
  if (viewIdentity() === shownView) {
    for (const update of followers) update();
    return false;
  }
  shownView = viewIdentity();
  followers = [];
  const view = buildView();
  document.title = `${view.title} · slowcall`;
  refill(fixed("view"), ...view.parts);
  return true;
}

function rememberPlace() {
  const focused = document.activeElement?.getAttribute("href");
  history.replaceState({ top: window.scrollY, focused }, "");
}

function enterView() {
  window.scrollTo(0, 0);
  document.querySelector("h1")?.focus({ preventScroll: true });
}

/** An address that comes from elsewhere opens at the part that it has a choice for. */
function restorePlace() {
  enterView();
  if (!history.state) {
    const key = ["zoom", "stack", "holder", "search"].find((candidate) => chosen(candidate) !== undefined);
    document.querySelector(`[data-key="${key}"]`)?.closest("section")?.scrollIntoView();
    return;
  }
  window.scrollTo(0, history.state.top);
  const origins = [...document.links].filter((anchor) => anchor.getAttribute("href") === history.state.focused);
  origins.find((anchor) => anchor.getBoundingClientRect().top >= 0)?.focus({ preventScroll: true });
}

/**
 * Takes a step that Back undoes.
 * @param {string} href
 */
export function go(href) {
  if (href === (location.hash || "#")) return;
  rememberPlace();
  history.pushState(null, "", href);
  if (showAddress()) enterView();
  rememberPlace();
}

/**
 * Changes the address with no step in the history.
 * @param {string} href
 */
export function amend(href) {
  history.replaceState(history.state, "", href);
  showAddress();
}

/** @param {MouseEvent} event */
function followLink(event) {
  const href = event.target instanceof Element && event.target.closest("a")?.getAttribute("href");
  if (!href || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(href);
}

/** @param {() => View} build Gives the view for the current address. */
export function navigateWith(build) {
  buildView = build;
  history.scrollRestoration = "manual";
  document.addEventListener("click", followLink);
  document.addEventListener("scrollend", rememberPlace);
  window.addEventListener("popstate", () => showAddress() && restorePlace());
  showAddress();
  restorePlace();
}
