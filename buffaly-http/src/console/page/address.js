// The page's address, which says what is in view, so that Back, reloading and new tabs work.

import { allTabs } from "./storage.js";

/**
 * @typedef {object} Place
 * @property {string} session Empty if the address names none.
 * @property {number} [entry] The entry to show, in place of the session's end.
 * @property {string} [quote] The text of that entry that a search found.
 * @property {string} [query] What was searched for.
 */

const fields = () => new URLSearchParams(location.hash.slice(1));

/** @returns {Place} */
export function currentPlace() {
  const { session = "", entry, quote, query } = Object.fromEntries(fields());
  return { session, entry: /^[1-9]\d{0,14}$/.test(entry) ? Number(entry) : undefined, quote, query };
}

/** @param {Place} place */
export function link(place) {
  const given = Object.entries(place).filter(([, value]) => value);
  return `#${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`;
}

/** Moves the token out of the address, where it could be seen or bookmarked, to where every tab finds it. */
export function takeToken() {
  const token = fields().get("token");
  if (!token) return;
  allTabs.set("token", token);
  history.replaceState(null, "", link(currentPlace()));
}

/**
 * Whether a click on a link leaves this tab as it is.
 * @param {MouseEvent} event
 */
export const opensElsewhere = (event) => event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;
