// One session's timeline, as it grows.

import { link } from "./address.js";
import { dayOf } from "./dates.js";
import { $, h } from "./dom.js";
import { markQuote } from "./marks.js";
import * as rows from "./rows.js";
import { Scroll } from "./scroll.js";
import { StreamingReply } from "./streaming.js";

/** @import {Place} from "./address.js" */
/** @import {Delta, Entry, Markdown} from "./types.js" */

/** After these, the model request that was streaming is stored or dead. */
const ENDS_ATTEMPT = ["reply", "reply.failed", "turn.recovered", "turn.completed"];

export function clearTimeline() {
  for (const part of ["entries", "streaming", "queue"]) $(part).replaceChildren();
}

export class Timeline {
  /** @type {Map<string, HTMLElement>} */
  #calls = new Map();
  /** @type {Map<string, HTMLElement>} The row of each message that waits for its turn. */
  #queued = new Map();
  #streaming = new StreamingReply();
  #day = "";
  #place;
  #scroll;

  /**
   * Clears the view. It will show the place's entry, or else keep to the end.
   * @param {Place} place
   * @param {AbortSignal} signal Aborts when another timeline takes its place.
   */
  constructor(place, signal) {
    clearTimeline();
    this.#place = place;
    this.#scroll = new Scroll(signal);
    if (!place.entry) this.showEnd();
  }

  /**
   * @param {Entry} entry
   * @param {Markdown[]} [markdown]
   */
  add(entry, markdown) {
    if (ENDS_ATTEMPT.includes(entry.kind)) this.#streaming.discard();
    if (entry.kind === "conversation.rewound") dim(entry.from);
    this.#updateQueue(entry);
    const added = this.#rows(entry, markdown).filter((row) => row !== undefined);
    for (const row of added) this.#append(row, entry);
    const call = this.#calls.get(entry.call);
    if (call) rows.advance(call, entry);
    if (entry.seq === this.#place.entry) this.#reveal(entry, call ? [call] : added);
    this.#scroll.keepUp();
  }

  /** @param {Delta} delta */
  stream(delta) {
    this.#streaming.add(delta);
    this.#scroll.keepUp();
  }

  /**
   * Shows the latest lines of a call that is running.
   * @param {string} call
   * @param {string} output
   */
  print(call, output) {
    const row = this.#calls.get(call);
    if (row) rows.print(row, output);
    this.#scroll.keepUp();
  }

  /** The next connection starts the running attempt again, if it is still alive. */
  discardStreaming() {
    this.#streaming.discard();
  }

  showEnd() {
    this.#scroll.keepTo("end");
  }

  /**
   * @param {HTMLElement} row
   * @param {Entry} entry
   */
  #append(row, { seq, at }) {
    const day = dayOf(at);
    if (day !== this.#day) $("entries").append(h("p.day", {}, day));
    this.#day = day;
    row.dataset.seq = String(seq);
    $("entries").append(row);
    return row;
  }

  /** @param {Entry} entry */
  #updateQueue(entry) {
    this.#queued.get(entry.id)?.remove();
    this.#queued.delete(entry.id);
    if (entry.kind === "input.queued") this.#queued.set(entry.id, $("queue").appendChild(rows.input(entry)));
  }

  /**
   * @param {Entry} entry
   * @param {Markdown[]} [markdown]
   * @returns {(HTMLElement | undefined)[]}
   */
  #rows(entry, markdown) {
    switch (entry.kind) {
      case "input":
        return [rows.input(entry)];
      case "imported":
        return [rows.imported(entry)];
      case "reply": {
        /** @type {{type: string, name: string, arguments: unknown}[]} */
        const blocks = entry.blocks;
        const calls = blocks
          .filter((block) => block.type === "call")
          .map((call, index) => this.#call(entry.call_ids[index], call.name, call.arguments));
        return [rows.reply(entry, markdown), ...calls];
      }
      case "call.nested":
        return [this.#call(entry.call, entry.tool, entry.arguments)];
      case "call.finished":
        // Its call may be further back than the view goes.
        return this.#calls.has(entry.call) ? [] : [this.#call(entry.call, entry.tool, {})];
      case "child.assigned":
        this.#calls.get(entry.call)?.append(h("a", { href: link({ session: entry.child }) }, `Open ${entry.child}`));
        return [];
      default:
        return [rows.note(entry)];
    }
  }

  /**
   * @param {string} id
   * @param {string} tool
   * @param {unknown} given
   */
  #call(id, tool, given) {
    const row = rows.call(tool, given);
    this.#calls.set(id, row);
    return row;
  }

  /**
   * Brings the place's entry into view, and marks the text that a search found in it.
   * @param {Entry} entry
   * @param {HTMLElement[]} shown The rows that show it.
   */
  #reveal(entry, shown) {
    const { quote, query = "" } = this.#place;
    if (!quote) {
      const row = shown[0] ?? $("entries").lastElementChild;
      if (row) this.#scroll.keepTo(row);
      return;
    }
    const revision = rows.revision(entry);
    if (revision) shown = [this.#append(revision, entry)];
    // A call's arguments may repeat its result, and it is the result that was found.
    const texts = shown.map((row) => /** @type {HTMLElement} */ (row.querySelector(".result") ?? row));
    let target = markQuote(texts, quote, query);
    if (!target) {
      const excerpt = this.#append(rows.excerpt(entry, quote), entry);
      target = markQuote([excerpt], quote, query) ?? excerpt;
    }
    target.closest("details")?.setAttribute("open", "");
    target.closest("[data-seq]")?.classList.add("found");
    target.classList.add("current");
    this.#scroll.keepTo(target);
  }
}

/**
 * Dims the rows of the entries from a position on.
 * @param {number} from
 */
function dim(from) {
  for (const row of $("entries").children) {
    if (Number(row.getAttribute("data-seq") ?? NaN) >= from) row.classList.add("rewound");
  }
}
