// A reply's Markdown, which the server has parsed. Only these tags and schemes are built, whatever the server sends.

import { h } from "./dom.js";

/** @import {Markdown} from "./types.js" */

const TAGS = new Set(
  "p h1 h2 h3 h4 h5 h6 blockquote pre code ul ol li em strong del a table thead tr th td hr br".split(" "),
);
const SCHEMES = ["http:", "https:", "mailto:"];
const MAX_DEPTH = 64;

/**
 * A node that is not allowed leaves its text.
 * @param {Markdown[] | undefined} nodes
 * @returns {(HTMLElement | string)[]}
 */
export function render(nodes, depth = 0) {
  if (!Array.isArray(nodes)) return [];
  if (depth > MAX_DEPTH) return ["…"];
  return nodes.flatMap((node) => {
    if (typeof node === "string") return node;
    const children = render(node?.children, depth + 1);
    if (!TAGS.has(node?.tag)) return children;
    if (node.tag === "a") return anchor(node.href, children);
    if (node.tag === "table") return h("div.wide", { tabIndex: 0 }, h("table", {}, children));
    return h(node.tag, node.tag === "ol" && Number.isInteger(node.start) ? { start: node.start } : {}, children);
  });
}

/**
 * The title shows where it leads, since its text may claim otherwise.
 * @param {string | undefined} address
 * @param {(HTMLElement | string)[]} children
 */
function anchor(address, children) {
  if (typeof address !== "string" || !URL.canParse(address)) return children;
  const { protocol, href } = new URL(address);
  if (!SCHEMES.includes(protocol)) return children;
  return h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, children.length ? children : href);
}
