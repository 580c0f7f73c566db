// The address holds all that is chosen, so that a view can be reloaded and shared.
//
//   function, cause, call, flight   which view it is; causes and calls count from 1
//   search, sort, reversed          the table of functions
//   zoom, stack, holder             the node that each flame graph is zoomed to

/** @typedef {Record<string, string | number | undefined>} Choices */

const VIEW_KEYS = ["function", "cause", "call", "flight"];

const choices = () => new URLSearchParams(location.hash.slice(1));

/** @param {string} key */
export const chosen = (key) => choices().get(key) ?? undefined;

/** Equal for two addresses of one view. */
export const viewIdentity = () => JSON.stringify(VIEW_KEYS.map(chosen));

/** @param {Choices} wanted */
export function address(wanted) {
  const given = Object.entries(wanted).filter(([, value]) => value !== undefined);
  return `#${new URLSearchParams(given.map(([key, value]) => [key, String(value)]))}`;
}

/** @param {Choices} changes */
export const addressWith = (changes) => address({ ...Object.fromEntries(choices()), ...changes });
