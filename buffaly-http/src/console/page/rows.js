// How entries look: messages, calls, notes and revisions.

import { dateAndTime, timeOfDay } from "./dates.js";
import { h, spaced } from "./dom.js";
import { render } from "./markdown.js";

/** @import {Child} from "./dom.js" */
/** @import {Entry, Markdown} from "./types.js" */

/**
 * Entries that leave a one-line note. Other kinds show on their call, in a panel, or not at all.
 * @type {Record<string, (entry: Entry) => Child | Child[]>}
 */
const NOTES = {
  "session.stopped": () => "Stopped",
  "session.halted": (entry) => `Halted: ${entry.text}`,
  "session.resumed": () => "Resumed",
  "session.archived": () => "Archived",
  "conversation.rewound": () => "Rewound: the dimmed entries above no longer count",
  "turn.recovered": () => "The worker died, and another took the turn over",
  "turn.completed": (entry) => entry.outcome.failed && `The turn failed: ${entry.text}`,
  "reply.failed": ({ retry_at, parked, text }) =>
    parked
      ? ["The turn waits for its model until ", dateAndTime(retry_at), `: ${text}`]
      : retry_at && `The model failed, and will be asked again: ${text}`,
  "epoch.started": ({ snapshot }) =>
    snapshot && `Compacted: ${snapshot.tokens_before} tokens to ${snapshot.tokens_after}`,
  "approval.requested": ({ tool, deadline }) => deadline && [`${tool} needs a decision by `, dateAndTime(deadline)],
  "approval.decided": ({ decision }) => [
    decision.approved ? "Approved" : "Denied",
    decision.always && " for the rest of the session",
    decision.by && ` by ${decision.by}`,
    decision.arguments && ` with edited arguments: ${exactly(decision.arguments).join(", ")}`,
    decision.reason && ` (${decision.reason})`,
  ],
  "approval.revoked": () => "A standing approval was revoked",
  "review.recorded": ({ review }) => `Review: ${review.finding.verdict ?? review.finding}. ${review.note ?? ""}`,
  "guidance.escalated": (entry) => `Guidance for you, which the agent will not see: ${entry.text}`,
  "guidance.stale": (entry) => `Guidance that came too late for the agent: ${entry.text}`,
  notice: (entry) => entry.text,
};

/** @type {Record<string, (entry: Entry) => string>} */
const CALL_STATES = {
  "approval.requested": () => "needs_approval",
  "approval.covered": () => "approved",
  "call.started": () => "running",
  "call.parked": () => "waiting",
  "call.finished": (entry) => entry.status,
};

const OUTPUT_LINES = 6;

/** @type {Record<string, (entry: Entry) => string>} */
const DOCUMENTS = {
  "plan.written": () => "Plan",
  "scratch.written": () => "Scratch",
  "task.written": (entry) => taskName(entry.task.id),
  "file.written": (entry) => entry.name,
};

/** @param {number} id */
export const taskName = (id) => `task-${String(id).padStart(2, "0")}`;

/** @param {Entry} entry */
export function note(entry) {
  const text = NOTES[entry.kind]?.(entry);
  return text ? h("p.note", {}, h("span", {}, text)) : undefined;
}

/**
 * The label comes from the origin, which the runtime stamps. No text can earn one.
 * @param {Entry} entry
 */
export function input({ kind, origin, text = "", at }) {
  // The queue is below every day's heading, and its messages may be older than the last.
  const [tag, time] = kind === "input.queued" ? ["queued", dateAndTime(at)] : ["", timeOfDay(at)];
  if (origin === "user") return message("user", "You", tag, time, plain(text));
  const label = origin.companion?.label;
  if (label) {
    const prefix = `[${label}] `;
    const said = text.startsWith(prefix) ? text.slice(prefix.length) : text;
    return message("guidance", label, tag || "guidance", time, plain(said));
  }
  return message("other", spaced(typeof origin === "string" ? origin : Object.keys(origin)[0]), tag, time, plain(text));
}

/**
 * @param {Entry} entry
 * @param {Markdown[]} [markdown]
 */
export function reply({ text, finish, at, blocks }, markdown) {
  if (!text) return undefined;
  const body = markdown?.length ? h("div.text.markdown", {}, render(markdown)) : plain(text);
  body.append(...sources(blocks));
  return message("agent", "Agent", finish === "complete" ? "" : spaced(finish), timeOfDay(at), body);
}

/**
 * A link to each web page that a reply cites.
 * @param {{citations?: {url: string, title: string}[]}[]} blocks
 */
function sources(blocks) {
  const pages = new Map(blocks.flatMap((block) => block.citations ?? []).map(({ url, title }) => [url, title]));
  const link = (/** @type {string} */ href) => ({ tag: "a", href, children: [pages.get(href) || href] });
  return [...pages.keys()].map((href) => h("div", {}, "Source: ", render([link(href)])));
}

/** @param {Entry} entry */
export function imported({ role, name, text = "", at }) {
  return message("other", name ?? role, "imported", timeOfDay(at), plain(text));
}

/**
 * A document as an entry wrote it. The panels have only its latest state.
 * @param {Entry} entry
 */
export function revision(entry) {
  const name = DOCUMENTS[entry.kind]?.(entry);
  if (!name || !entry.text) return undefined;
  return message("document", name, "as written then", timeOfDay(entry.at), plain(entry.text));
}

/**
 * Text that a search found and the timeline lacks, such as an artifact's or the middle of a long result.
 * @param {Entry} entry
 * @param {string} quote
 */
export function excerpt(entry, quote) {
  return message("document", entry.name ?? entry.tool ?? "Entry", "search excerpt", timeOfDay(entry.at), plain(quote));
}

/** @param {string} text */
const plain = (text) => h("p.text", {}, text);

/**
 * @param {string} role
 * @param {string} who
 * @param {string} tag
 * @param {Child} time
 * @param {HTMLElement} body
 */
export function message(role, who, tag, time, body) {
  const byline = h("p.byline", {}, h("b", {}, who), tag && h("span.pill", {}, tag), time);
  return h(`article.message.${role}`, {}, byline, body);
}

/**
 * @param {string} tool
 * @param {unknown} given Its arguments.
 */
export function call(tool, given) {
  const summary = h("summary", {}, h("code", {}, tool), h("span.gist", {}, gist(given)), h("span.outcome", {}, "due"));
  return h("details.call", {}, summary, h("pre.arguments", {}, readable(given)));
}

/**
 * Shows on a call's row what an entry says about it.
 * @param {HTMLElement} row
 * @param {Entry} entry
 */
export function advance(row, entry) {
  const state = CALL_STATES[entry.kind]?.(entry);
  if (state) {
    row.dataset.state = state;
    row.querySelector(".outcome")?.replaceChildren(spaced(state));
  }
  const edited = entry.kind === "approval.decided" && entry.decision.arguments;
  if (edited) {
    row.querySelector(".gist")?.replaceChildren(gist(edited));
    row.append(h("pre.edited", {}, `As edited by the approver:\n${readable(edited)}`));
  }
  if (entry.kind !== "call.finished") return;
  row.querySelector(".output")?.remove();
  row.append(h("pre.result", {}, entry.text));
}

/**
 * Adds to what a running call has printed. Its last lines show even while the row is closed.
 * @param {HTMLElement} row
 * @param {string} output
 */
export function print(row, output) {
  if (row.querySelector(".result")) return;
  const shown = row.querySelector(".output") ?? row.querySelector("summary")?.appendChild(h("pre.output", {}));
  if (shown) shown.textContent = (shown.textContent + output).split(/\r\n?|\n/).slice(-OUTPUT_LINES).join("\n");
}

/**
 * A model may send arguments that are not an object.
 * @param {unknown} given
 * @returns {[string, unknown][]}
 */
function fields(given) {
  if (given === null || given === undefined) return [];
  return typeof given === "object" && !Array.isArray(given) ? Object.entries(given) : [["arguments", given]];
}

/** @param {unknown} given */
function gist(given) {
  return fields(given)
    .flatMap(([, value]) => (typeof value === "string" ? value : []))
    .join(" · ");
}

/**
 * Arguments a line each, with text as it reads and not as JSON escapes it.
 * @param {unknown} given
 */
function readable(given) {
  return fields(given)
    .map(([name, value]) => `${name}: ${typeof value === "string" ? value : JSON.stringify(value, null, 2)}`)
    .join("\n");
}

/**
 * Arguments with invisible and reordering characters spelt out, so that what is approved is what was read.
 * @param {unknown} given
 */
export function exactly(given) {
  return fields(given).map(([name, value]) => literal(`${name}: ${JSON.stringify(value)}`));
}

/**
 * A line with its invisible and reordering characters spelt out.
 * @param {string} line
 */
export const literal = (line) =>
  line.replace(/(?!\t)[\p{Cc}\p{Cf}]/gu, (sign) => `\\u{${sign.codePointAt(0)?.toString(16)}}`);
