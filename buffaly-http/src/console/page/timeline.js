// One session's timeline, as it grows.

import { $, h, link, time, words } from "./dom.js";

/** Entries that leave a one-line note. Other kinds show on their call, in a panel, or not at all. */
const NOTES = {
  "session.stopped": () => "Stopped",
  "session.halted": (entry) => `Halted: ${entry.text}`,
  "session.resumed": () => "Resumed",
  "turn.recovered": () => "The worker died, and another took the turn over",
  "turn.completed": (entry) => entry.outcome.failed && `The turn failed: ${entry.text}`,
  "reply.failed": (entry) => entry.retry_at && `The model failed, and will be asked again: ${entry.text}`,
  "epoch.started": ({ snapshot }) =>
    snapshot && `Compacted: ${snapshot.tokens_before} tokens to ${snapshot.tokens_after}`,
  "approval.decided": ({ decision }) => `${decision.approved ? "Approved" : "Denied"} by ${decision.by ?? "the host"}`,
  "review.recorded": ({ review }) => `Review: ${review.finding.verdict ?? review.finding}. ${review.note ?? ""}`,
  "guidance.escalated": (entry) => `Guidance for you, which the agent will not see: ${entry.text}`,
  "guidance.stale": (entry) => `Guidance that came too late for the agent: ${entry.text}`,
  notice: (entry) => entry.text,
};

const CALL_STATES = {
  "approval.requested": () => "needs_approval",
  "call.started": () => "running",
  "call.parked": () => "waiting",
  "call.finished": (entry) => entry.status,
};

export class Timeline {
  #calls = new Map();
  /** The row of each message that waits for its turn. */
  #queued = new Map();
  #wanted;
  /** Whether the view keeps to the end. */
  #isPinned;
  #isScrollDue = false;
  /** Whether all that was stored when the view opened has arrived. Until then its end is not the real one. */
  isCaughtUp = false;

  /** Clears the view. With an entry's position it will show that entry, and otherwise the end. */
  constructor(wanted) {
    [this.#wanted, this.#isPinned] = [wanted, !wanted];
    for (const part of ["entries", "draft", "queue"]) $(part).replaceChildren();
    let last = 0;
    $("scroller").onscroll = ({ target: { scrollTop, scrollHeight, clientHeight } }) => {
      const isAtEnd = scrollHeight - scrollTop - clientHeight < 8;
      if (isAtEnd ? scrollTop > last : scrollTop < last)
        this.#isPinned = isAtEnd && (this.#isPinned || this.isCaughtUp);
      last = scrollTop;
    };
  }

  add(entry) {
    if (["reply", "reply.failed", "turn.completed"].includes(entry.kind)) $("draft").replaceChildren();
    const rows = this.#rows(entry).filter(Boolean);
    for (const row of rows) row.dataset.seq = entry.seq;
    $("entries").append(...rows);
    const call = this.#calls.get(entry.call);
    if (call && entry.kind in CALL_STATES) advance(call, entry);
    if (entry.seq === this.#wanted) reveal(call ?? rows[0] ?? $("entries").lastElementChild);
    this.keepUp();
  }

  /** Shows more of a reply that is still arriving. Its entry takes the place of all this. */
  stream({ text, reasoning }) {
    if (!$("draft").firstChild) $("draft").append(message("agent", "Agent", "", Date.now()));
    $("draft")
      .querySelector(".text")
      .append(text ?? h("span.reasoning", {}, reasoning));
    this.keepUp();
  }

  markGap() {
    const draft = $("draft").querySelector(".text");
    if (draft && !draft.textContent.endsWith("… ")) draft.append(" … ");
  }

  pin() {
    this.#isPinned = true;
    this.keepUp();
  }

  keepUp() {
    if (!this.#isPinned || this.#isScrollDue) return;
    this.#isScrollDue = true;
    requestAnimationFrame(() => {
      this.#isScrollDue = false;
      if (this.#isPinned) $("scroller").scrollTop = $("scroller").scrollHeight;
    });
  }

  #rows(entry) {
    if (entry.kind !== "input.queued") {
      this.#queued.get(entry.id)?.remove();
      this.#queued.delete(entry.id);
    }
    switch (entry.kind) {
      case "input":
        return [input(entry)];
      case "input.queued":
        this.#queued.set(entry.id, input(entry, "queued"));
        $("queue").append(this.#queued.get(entry.id));
        return [];
      case "reply": {
        const calls = entry.blocks.filter((block) => block.type === "call");
        const tag = entry.finish !== "complete" && entry.finish;
        const said = entry.text && message("agent", "Agent", entry.text, entry.at, tag);
        return [said, ...calls.map((call, index) => this.#call(entry.call_ids[index], call.name, call.arguments))];
      }
      case "call.nested":
        return [this.#call(entry.call, entry.tool, entry.arguments)];
      case "call.finished":
        // Its call is further back than the view goes.
        return [!this.#calls.has(entry.call) && this.#call(entry.call, entry.tool, {})];
      case "child.assigned":
        this.#calls.get(entry.call)?.append(h("a", { href: link(entry.child) }, `Open ${entry.child}`));
        return [];
      default: {
        const note = NOTES[entry.kind]?.(entry);
        return [note && h("p.note", {}, note)];
      }
    }
  }

  #call(id, tool, given) {
    const gist = Object.values(given).filter((value) => typeof value === "string");
    const summary = h(
      "summary",
      {},
      h("code", {}, tool),
      h("span.gist", {}, gist.join(" · ")),
      h("span.outcome", {}, "due"),
    );
    const row = h("details.call", {}, summary, h("pre", {}, JSON.stringify(given, null, 2)));
    this.#calls.set(id, row);
    return row;
  }
}

/** The label comes from the origin, which the runtime stamps. No text can earn one. */
function input({ origin, text, at }, tag) {
  if (origin === "user") return message("user", "You", text, at, tag);
  const label = origin.companion?.label;
  if (label) return message("guidance", label, text.slice(`[${label}] `.length), at, tag ?? "guidance");
  return message("other", words(typeof origin === "string" ? origin : Object.keys(origin)[0]), text, at, tag);
}

function message(role, who, text, at, tag) {
  const byline = h("p.byline", {}, h("b", {}, who), tag && h("span.pill", {}, tag), h("time", {}, time(at)));
  return h(`article.message.${role}`, {}, byline, h("p.text", {}, text));
}

function advance(call, entry) {
  call.dataset.state = CALL_STATES[entry.kind](entry);
  call.querySelector(".outcome").textContent = words(call.dataset.state);
  if (entry.kind === "call.finished") call.append(h("pre.result", {}, entry.text));
}

function reveal(row) {
  if (!row) return;
  row.classList.add("found");
  if (row.matches("details")) row.open = true;
  requestAnimationFrame(() => row.scrollIntoView({ block: "center" }));
}
