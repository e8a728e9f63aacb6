// The reply that is still arriving. It is not stored, and stays plain text until its entry takes its place.

import { $, h } from "./dom.js";
import { message } from "./rows.js";

/** @import {Delta} from "./types.js" */

export class StreamingReply {
  /** @type {{attempt: number, body: HTMLElement} | undefined} */
  #shown;
  /** What the last delta added to: the text, the reasoning or one of the calls. */
  #part = { name: "", text: new Text() };

  discard() {
    this.#shown = undefined;
    $("streaming").replaceChildren();
  }

  /** @param {Delta} event */
  add({ delta: { text, reasoning, call }, attempt, position }) {
    if (position === 0) this.#begin(attempt);
    // An attempt is shown from its start or not at all, and never joined to another.
    if (!this.#shown || this.#shown.attempt !== attempt) return this.discard();
    const kind = call ? "preparing" : reasoning === undefined ? "words" : "reasoning";
    const name = `${kind} ${call?.index}`;
    if (name !== this.#part.name) {
      this.#part = { name, text: new Text(call?.tool ? `${call.tool} ` : "") };
      this.#shown.body.append(h(`span.${kind}`, {}, this.#part.text));
    }
    this.#part.text.appendData(text ?? reasoning ?? call?.arguments ?? "");
  }

  /** @param {number} attempt */
  #begin(attempt) {
    this.#shown = { attempt, body: h("p.text", {}) };
    this.#part.name = "";
    $("streaming").replaceChildren(message("agent", "Agent", "", null, this.#shown.body));
  }
}
