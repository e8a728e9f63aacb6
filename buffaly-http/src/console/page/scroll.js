// Where the timeline is scrolled to: its end as it grows, an element that was asked for, or where the reader left it.

import { $ } from "./dom.js";

/** How near the end counts as being at it, in pixels. */
const SLACK = 8;

export class Scroll {
  /** @type {"end" | HTMLElement | null} What to keep in view, until the reader scrolls away. */
  #anchor = null;
  #isDue = false;
  #lastTop = 0;
  #signal;

  /** @param {AbortSignal} signal Ends its hold on the timeline. */
  constructor(signal) {
    this.#signal = signal;
    $("scroller").addEventListener("scroll", () => this.#onScroll(), { signal });
    const observer = new ResizeObserver(() => this.keepUp());
    observer.observe($("scroller"));
    signal.addEventListener("abort", () => observer.disconnect());
  }

  /** @param {"end" | HTMLElement} anchor */
  keepTo(anchor) {
    this.#anchor = anchor;
    this.keepUp();
  }

  /** Call it after any change to the timeline. It scrolls once a frame at most. */
  keepUp() {
    if (!this.#anchor || this.#isDue) return;
    this.#isDue = true;
    requestAnimationFrame(() => {
      this.#isDue = false;
      // A pane that is not shown has no positions. Showing it resizes it, which comes back here.
      if (this.#signal.aborted || !$("scroller").clientHeight) return;
      if (this.#anchor === "end") $("scroller").scrollTop = $("scroller").scrollHeight;
      else this.#anchor?.scrollIntoView({ block: "center" });
      this.#lastTop = $("scroller").scrollTop;
    });
  }

  #onScroll() {
    const { scrollTop, scrollHeight, clientHeight } = $("scroller");
    const moved = scrollTop - this.#lastTop;
    if (!clientHeight || !moved) return;
    this.#lastTop = scrollTop;
    const isAtEnd = scrollHeight - scrollTop - clientHeight < SLACK;
    // Moving up and still being at the end is the browser's doing, when the timeline gets shorter.
    if (isAtEnd) this.#anchor = moved > 0 ? "end" : this.#anchor;
    else if (moved < 0 || this.#anchor !== "end") this.#anchor = null;
  }
}
