// The pane with a session's Plan, tasks, Scratch and context.

import { $, fill, h } from "./dom.js";
import { taskName } from "./rows.js";

/** @import {Criterion, State, Status, Task} from "./types.js" */

/** @param {string} text */
const none = (text) => h("p.none", {}, text);

export function clearLayers() {
  for (const part of ["plan", "tasks", "scratch", "context"]) fill($(part));
}

/** @param {State} state */
export function showLayers({ status, plan, tasks, scratch }) {
  const steps = plan.steps.map((step) => item(step.text, step.id === status.next_step?.id ? "next" : step.status));
  fill($("plan"), steps.length ? h("ol.checks", {}, steps) : none("No plan yet."));
  fill($("tasks"), tasks.length ? tasks.map(task) : none("No tasks."));
  fill($("scratch"), scratch ? h("pre", {}, scratch) : none("No notes."));
  fill($("context"), context(status));
}

/**
 * @param {string} text
 * @param {string} status
 * @param {string} [detail]
 */
function item(text, status, detail) {
  const mark = h("span.mark", { role: "img", ariaLabel: status });
  return h(`li.${status}`, {}, mark, h("span", {}, text, detail && h("small", {}, detail)));
}

/** @param {Criterion} criterion */
function criterion({ text, evidence, waiver }) {
  const proof = waiver ? `waived by ${waiver.by}` : evidence && Object.entries(evidence)[0].join(" ");
  return item(text, proof ? "done" : "todo", proof);
}

/** @param {Task} task */
function task({ id, title, status, reason, criteria }) {
  return h(
    "article.task",
    {},
    h("p.byline", {}, h("code", {}, taskName(id)), h(`span.pill.${status}`, {}, status)),
    h("h3", {}, title),
    reason && none(reason),
    h("ul.checks", {}, criteria.map(criterion)),
  );
}

/** @param {Status} status */
function context({ context: { tokens, window }, epoch }) {
  if (!epoch) return none("Empty.");
  const size = [tokens, window].filter(Number.isInteger).map((count) => count?.toLocaleString());
  return [
    window ? h("progress", { max: window, value: tokens, ariaLabel: "How full the context is" }) : null,
    none(`${size.join(" of ")} tokens · epoch ${epoch}`),
  ];
}
