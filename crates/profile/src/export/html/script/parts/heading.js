// The top of a view.

/** @import { Child } from "../base/dom.js" */
import { html, link } from "../base/dom.js";

/**
 * @param {{trail: Node[], title: Child, about: Child}} parts `trail` has the links to the views between the start and this.
 */
export function viewHeading({ trail, title, about }) {
  const steps = [link("#", "Overview"), ...trail].map((step) => html("li", {}, step));
  return [
    html("nav", { "aria-label": "The way here" }, html("ol", { class: "trail" }, steps)),
    html("h1", { tabindex: -1 }, title),
    html("p", { class: "quiet" }, about),
  ];
}
