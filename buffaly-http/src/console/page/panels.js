// What surrounds the timeline: the session tree, the header, approvals, and the Plan, tasks and Scratch.

import { $, fill, h, link } from "./dom.js";

const AT_WORK = ["pending", "running", "waiting", "stopping"];
const none = (text) => h("p.none", {}, text);

export function showTree(sessions, current) {
  const below = Map.groupBy(sessions, (session) => session.ancestors?.at(-1).key);
  const branch = (parent) => below.has(parent) && h("ul", {}, below.get(parent).map(twig));
  const twig = ({ key, state, relation, profile }) => {
    const name = relation === "companion" ? profile : relation ? key.split("/").at(-1) : key;
    const anchor = h(
      "a",
      { href: link(key), id: `session ${key}`, title: key, ariaCurrent: key === current ? "page" : null },
      h(`span.dot.${state}`, { role: "img", ariaLabel: state }),
      h("span.name", {}, name),
      h("small", {}, state === "idle" ? (relation === "bounded" ? "child" : relation) : state),
    );
    return h("li", {}, anchor, branch(key));
  };
  fill($("tree"), branch(undefined));
}

export function showState({ status, plan, tasks, scratch }) {
  showHeader(status);
  fill(
    $("approvals"),
    status.approvals.map((call) => approval(call, status.key)),
  );
  const steps = plan.steps.map((step) => item(step.text, step.id === status.next_step?.id ? "next" : step.status));
  fill($("plan"), steps.length ? h("ol.checks", {}, steps) : none("No plan yet."));
  fill($("tasks"), tasks.length ? tasks.map(task) : none("No tasks."));
  fill($("scratch"), scratch ? h("pre", {}, scratch) : none("No notes."));
  fill($("context"), context(status));
}

function showHeader({ key, state, model, turns, queued, relation }) {
  document.title = `${key} · Buffaly`;
  fill($("title"), key);
  fill($("status"), state);
  $("status").className = `pill ${state}`;
  const facts = [model, `${turns} ${turns === 1 ? "turn" : "turns"}`, queued && `${queued} queued`];
  fill($("facts"), facts.filter(Boolean).join(" · "));
  $("kill").disabled = !AT_WORK.includes(state);
  $("stop").disabled = !AT_WORK.includes(state) || state === "stopping";
  $("resume").hidden = !["stopped", "halted", "archived"].includes(state);
  // Bounded children and companions take their orders from the session above.
  $("composer").hidden = ["bounded", "companion"].includes(relation);
  $("welcome").hidden = turns > 0 || queued > 0 || $("composer").hidden;
}

function approval(call, current) {
  const button = (kind, name) => h(kind, { id: `${name} ${call.id}`, name, value: call.id }, name);
  return h(
    "article.approval",
    {},
    h(
      "div",
      {},
      h("h2", {}, "Allow ", h("code", {}, call.tool), call.session !== current && ` in ${call.session}`, "?"),
      h("p", {}, call.reason),
      h("pre", {}, Object.entries(call.arguments).map(argument)),
    ),
    button("button", "Deny"),
    button("button.primary", "Approve"),
  );
}

/** Characters that are invisible or reorder text are spelt out, so that what is approved is what was read. */
function argument([name, value]) {
  const spell = (character) => `\\u{${character.codePointAt(0).toString(16)}}`;
  return `${`${name}: ${JSON.stringify(value)}`.replace(/[\p{Cc}\p{Cf}]/gu, spell)}\n`;
}

function item(text, status, detail) {
  const mark = h("span.mark", { role: "img", ariaLabel: status });
  return h(`li.${status}`, {}, mark, h("span", {}, text, detail && h("small", {}, detail)));
}

function task({ id, title, status, reason, criteria }) {
  const criterion = ({ text, evidence, waiver }) => {
    const proof = waiver ? `waived by ${waiver.by}` : evidence && Object.entries(evidence)[0].join(" ");
    return item(text, proof ? "done" : "todo", proof);
  };
  return h(
    "article.task",
    {},
    h("p.byline", {}, h("code", {}, `task-${String(id).padStart(2, "0")}`), h(`span.pill.${status}`, {}, status)),
    h("h3", {}, title),
    reason && none(reason),
    h("ul.checks", {}, criteria.map(criterion)),
  );
}

function context({ context: { tokens, window }, epoch }) {
  if (!epoch) return none("Empty.");
  const size = [tokens, window].filter(Number.isInteger).map((count) => count.toLocaleString());
  return [
    window && h("progress", { max: window, value: tokens, ariaLabel: "How full the context is" }),
    none(`${size.join(" of ")} tokens · epoch ${epoch}`),
  ];
}
