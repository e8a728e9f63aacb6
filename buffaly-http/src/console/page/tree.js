// The tree of sessions.

import { link } from "./address.js";
import { $, fill, h } from "./dom.js";

/** @import {SessionInfo} from "./types.js" */

/** @type {SessionInfo[]} */
let known = [];

/**
 * @param {string} current The session in view.
 * @param {SessionInfo[]} [sessions] By default, those that it showed last.
 */
export function showTree(current, sessions = known) {
  known = sessions;
  const keys = new Set(sessions.map((session) => session.key));
  const below = Map.groupBy(sessions, ({ ancestors }) => ancestors?.findLast(({ key }) => keys.has(key))?.key);
  /**
   * @param {string} [parent]
   * @returns {HTMLElement | undefined}
   */
  const branch = (parent) => {
    const items = below.get(parent)?.map((session) => h("li", {}, anchor(session, current), branch(session.key)));
    return items && h("ul", {}, items);
  };
  fill($("tree"), branch());
}

/**
 * @param {SessionInfo} session
 * @param {string} current
 */
function anchor({ key, state, relation, profile }, current) {
  const name = relation === "companion" ? profile : relation ? key.split("/").at(-1) : key;
  return h(
    "a",
    { href: link({ session: key }), id: `session ${key}`, title: key, ariaCurrent: key === current ? "page" : null },
    h(`span.dot.${state}`, { role: "img", ariaLabel: state }),
    h("span.name", {}, name),
    h("small", {}, state === "idle" ? (relation === "bounded" ? "child" : relation) : state),
  );
}
