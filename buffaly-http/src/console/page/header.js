// A session's name and state, its controls, and the calls that wait for approval.

import { dateAndTime } from "./dates.js";
import { $, fill, h } from "./dom.js";
import { exactly, literal } from "./rows.js";

/** @import {Approval, Standing, Status} from "./types.js" */

const AT_WORK = ["pending", "running", "waiting", "stopping"];

/**
 * Names a session, and offers nothing that needs its status.
 * @param {string} session
 * @param {"loading" | "missing"} state
 */
export function showBlankHeader(session, state) {
  showControls(session, state);
  fill($("facts"));
  showApprovals(session, []);
  showStanding([]);
  $("composer").hidden = !session || state === "missing";
}

/**
 * @param {Status} status
 * @param {Set<string>} decided Calls that this page has sent a decision on, which the status may not know yet.
 */
export function showHeader({ key, state, model, turns, queued, relation, approvals, retry, standing = [] }, decided) {
  showControls(key, state);
  const facts = [model, `${turns} ${turns === 1 ? "turn" : "turns"}`, queued && `${queued} queued`];
  const wait = retry?.parked ? [" · waits for a model until ", dateAndTime(retry.at)] : [];
  fill($("facts"), facts.filter(Boolean).join(" · "), ...wait);
  showApprovals(key, approvals, decided);
  showStanding(standing);
  // Bounded children and companions take their orders from the session above.
  $("composer").hidden = relation === "bounded" || relation === "companion";
}

/**
 * @param {string} session
 * @param {string} state
 */
function showControls(session, state) {
  fill($("title"), session || "No session");
  $("title").title = session;
  fill($("status"), state);
  $("status").className = `pill ${state}`;
  $("kill").toggleAttribute("disabled", !AT_WORK.includes(state));
  $("stop").toggleAttribute("disabled", !AT_WORK.includes(state) || state === "stopping");
  $("resume").hidden = !["stopped", "halted", "archived"].includes(state);
  $("missing").hidden = state !== "missing";
}

/**
 * @param {string} session
 * @param {Approval[]} calls
 * @param {Set<string>} [decided]
 */
function showApprovals(session, calls, decided) {
  const cards = calls.map((call) => card(call, session, { disabled: decided?.has(call.id) ?? false }));
  fill($("approvals"), cards);
  const count = calls.length;
  $("waiting").hidden = !count;
  fill($("waiting"), count && (count > 1 ? `${count} calls wait for approval` : `${calls[0].tool} waits for approval`));
  document.title = `${count ? `(${count}) ` : ""}${session && `${session} · `}Buffaly`;
}

/**
 * @param {Approval} call
 * @param {string} session
 * @param {{disabled: boolean}} buttons
 */
function card(call, session, buttons) {
  /** @type {(kind: string, name: string) => HTMLElement} */
  const button = (kind, name) => h(kind, { id: `${name} ${call.id}`, name, value: call.id, ...buttons }, name);
  return h(
    "article.approval",
    {},
    h(
      "div",
      {},
      h("h2", {}, "Allow ", h("code", {}, call.tool), call.session !== session && ` in ${call.session}`, "?"),
      h("p", {}, call.reason),
      call.always && h("p.always", {}, "Always allows, for this session: ", literal(call.always)),
      call.preview && h("pre.preview", {}, call.preview.replace(/\r?\n$/, "").split(/\r?\n/).map(previewLine)),
      h("pre", {}, exactly(call.arguments).join("\n")),
      call.deadline && h("p.deadline", {}, "Decide by ", dateAndTime(call.deadline)),
    ),
    h(
      "span.choices",
      {},
      button("button", "Deny"),
      call.always && button("button", "Always"),
      button("button.primary", "Approve"),
    ),
  );
}

/** @param {string} line */
function previewLine(line) {
  const kind = line.startsWith("+") ? ".added" : line.startsWith("-") ? ".removed" : "";
  return h(`span${kind}`, {}, `${literal(line)}\n`);
}

/** @param {Standing[]} approvals */
function showStanding(approvals) {
  /** @param {Standing} approval */
  const item = ({ id, covers }) =>
    h("li", {}, h("span", {}, literal(covers)), h("button", { id: `Revoke ${id}`, value: id }, "Revoke"));
  $("standing").hidden = !approvals.length;
  fill($("standing-count"), `Allowed for this session: ${approvals.length}`);
  fill($("standing-list"), approvals.map(item));
}
