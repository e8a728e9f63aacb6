// One visit to one session. It takes over the whole page at once, and nothing of it acts after it is closed. So the
// session that the page names is always the one that its controls act on, however slow the server is.

import { link } from "./address.js";
import { asApiError, get, post } from "./api.js";
import { send, showDraft } from "./composer.js";
import { $, fill, h } from "./dom.js";
import { follow } from "./events.js";
import { showBlankHeader, showHeader } from "./header.js";
import { clearLayers, showLayers } from "./layers.js";
import { clearTimeline, Timeline } from "./timeline.js";
import { showTree } from "./tree.js";
import { attempt, clearTrouble, reportLoad, reportStream } from "./trouble.js";

/** @import {Place} from "./address.js" */
/** @import {SessionInfo, State, Status} from "./types.js" */

/** How many entries a session opens with, however long it is. */
const PAGE = 300;
/** The session that is created when the store has none. */
const FIRST_SESSION = "Main";

export class View {
  #place;
  #closing = new AbortController();
  /** @type {{timeline: Timeline, from: number, end: AbortController} | undefined} */
  #followed;
  /** @type {Status | undefined} */
  #status;
  /** @type {Set<string>} */
  #decided = new Set();
  /** @type {string[] | undefined} */
  #suggestions;
  #isLoading = false;
  #isStale = false;

  /** @param {Place} place */
  constructor(place) {
    this.#place = place;
    this.#blank("loading");
    clearTrouble();
    showTree(place.session);
    showDraft(place.session);
    this.refresh();
  }

  get session() {
    return this.#place.session;
  }

  close() {
    this.#closing.abort();
    this.#followed?.end.abort();
  }

  /** Loads all but the timeline. However often it is called, one load runs at a time, and one follows the last call. */
  async refresh() {
    this.#isStale = true;
    if (this.#isLoading) return;
    const { signal } = this.#closing;
    for (this.#isLoading = true; this.#isStale && !signal.aborted;) {
      this.#isStale = false;
      const loads = await Promise.allSettled([this.#loadTree(), this.session && this.#loadState()]);
      const failed = loads.find((load) => load.status === "rejected");
      if (!signal.aborted) reportLoad(failed && asApiError(failed.reason));
    }
    this.#isLoading = false;
  }

  /** @param {string} control `stop`, `kill` or `resume`. */
  async control(control) {
    await attempt(`${control} ${this.session}`, control, { session: this.session });
    this.refresh();
  }

  /**
   * @param {string} call
   * @param {string} choice `Approve`, `Always` or `Deny`.
   */
  async decide(call, choice) {
    this.#decided.add(call);
    this.#showStatus();
    const decision = { call, approved: choice !== "Deny", ...(choice === "Always" && { always: true }) };
    const what = `${decision.approved ? "approve" : "deny"} the call in ${this.session}`;
    await attempt(what, "decide", { session: this.session }, decision);
    // A call can wait a second time under the same id, so the buttons come back if the next status still lists it.
    this.#decided.delete(call);
    this.refresh();
  }

  /** @param {string} id A standing approval. */
  async revoke(id) {
    await attempt(`revoke the approval in ${this.session}`, "revoke", { session: this.session }, { id });
    this.refresh();
  }

  /** @param {string} text */
  async send(text) {
    if ((await send(this.session, text)) && !this.#closing.signal.aborted) {
      $("welcome").hidden = true;
      this.#followed?.timeline.showEnd();
    }
    this.refresh();
  }

  /** Goes a page further back, and stays at the entry that was first. */
  showEarlier() {
    if (!this.#followed || !this.#status) return;
    this.#follow({ session: this.session, entry: this.#followed.from }, this.#status.head);
  }

  /**
   * Like `get`, but it throws once the view is closed, so that no late answer is shown.
   * @param {string} route
   * @param {Record<string, string>} [query]
   */
  async #get(route, query) {
    const answer = await get(route, query, this.#closing.signal);
    this.#closing.signal.throwIfAborted();
    return answer;
  }

  async #loadTree() {
    /** @type {SessionInfo[]} */
    const sessions = await this.#get("sessions");
    showTree(this.session, sessions);
    if (this.session) return;
    const first = sessions.find((info) => !info.ancestors?.length)?.key;
    if (!first) await post("sessions", {}, { session: FIRST_SESSION });
    if (!this.#closing.signal.aborted) location.replace(link({ session: first ?? FIRST_SESSION }));
  }

  async #loadState() {
    /** @type {State | undefined} */
    const state = await this.#get("state", { session: this.session }).catch((error) => {
      if (error.status !== 404 || this.#closing.signal.aborted) throw error;
    });
    if (!state) return this.#blank("missing");
    const { status } = state;
    this.#status = status;
    this.#showStatus();
    showLayers(state);
    if (!this.#followed) this.#follow(this.#place, status.head);
    const isNew = !status.turns && !status.queued && !$("composer").hidden;
    if (isNew) {
      this.#suggestions ??= (await this.#get("console")).suggestions;
      fill(
        $("suggestions"),
        this.#suggestions?.map((text) => h("button", { value: text }, text)),
      );
    }
    $("welcome").hidden = !isNew || $("entries").querySelector(".message") !== null;
  }

  #showStatus() {
    if (this.#status) showHeader(this.#status, this.#decided);
  }

  /** @param {"loading" | "missing"} state */
  #blank(state) {
    this.#followed?.end.abort();
    this.#followed = this.#status = undefined;
    reportStream();
    showBlankHeader(this.session, state);
    clearLayers();
    clearTimeline();
    $("earlier").hidden = $("welcome").hidden = true;
  }

  /**
   * @param {Place} place
   * @param {number} head The session's latest entry.
   */
  #follow(place, head) {
    this.#followed?.end.abort();
    // A link may name an entry that the session does not have.
    const entry = place.entry && place.entry <= head ? place.entry : undefined;
    const [from, end] = [Math.max(1, (entry ?? head) - PAGE), new AbortController()];
    const timeline = new Timeline({ ...place, entry }, end.signal);
    this.#followed = { timeline, from, end };
    $("earlier").hidden = from === 1;
    follow(this.session, from, end.signal, {
      onOpen: () => reportStream(),
      onEntry: (entry, markdown) => {
        timeline.add(entry, markdown);
        if (entry.seq > head) this.refresh();
      },
      onDelta: (delta) => timeline.stream(delta),
      onOutput: (call, output) => timeline.print(call, output),
      onBreak: (refusal) => {
        timeline.discardStreaming();
        if (refusal?.status !== 404) reportStream(refusal);
        this.refresh();
      },
    });
  }
}
