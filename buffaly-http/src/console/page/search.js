// The search dialog.

import { link, opensElsewhere } from "./address.js";
import { asApiError, get } from "./api.js";
import { dateAndTime } from "./dates.js";
import { $, fill, h } from "./dom.js";
import { markWords } from "./marks.js";
import { bestMatch, wordsOf } from "./words.js";

/** @import {Hit} from "./types.js" */

/** An excerpt's length, and how much of it comes before the match, in characters. */
const [EXCERPT, LEAD] = [220, 55];
const TYPING_MS = 150;

const dialog = /** @type {HTMLDialogElement} */ ($("search"));
const field = /** @type {HTMLInputElement} */ ($("query"));

let running = new AbortController();
/** @type {number | undefined} */
let timer;

/** Gives up the running search. The hits on show answer an earlier query, so they cannot be opened. */
function outdate() {
  clearTimeout(timer);
  running.abort();
  running = new AbortController();
  $("hits").inert = true;
}

/** Searches for what the field holds. Gives false if the field changed or the dialog closed meanwhile. */
async function search() {
  outdate();
  const [text, { signal }] = [field.value.trim(), running];
  /** @type {Hit[]} */
  let hits = [];
  let summary = "";
  if (text) {
    fill($("caveats"), "Searching…");
    try {
      const found = await get("search", { text }, signal);
      hits = found.hits;
      summary = [`${hits.length || "No"} ${hits.length === 1 ? "hit" : "hits"}.`, ...found.caveats].join(" ");
    } catch (error) {
      if (!signal.aborted) summary = `The search failed: ${asApiError(error).message}.`;
    }
  }
  if (signal.aborted) return false;
  $("hits").replaceChildren(...hits.map((found) => hit(found, text)));
  $("hits").inert = false;
  $("hits").scrollTop = 0;
  fill($("caveats"), summary);
  return true;
}

/**
 * @param {Hit} found
 * @param {string} query
 */
function hit({ session, seq, at, kind, label, text }, query) {
  const [start, end] = excerpt(text, query);
  const quote = text.slice(start, end);
  return h(
    "a",
    { href: link({ session, entry: seq, quote, query }) },
    h("p.byline", {}, h("b", {}, session), h("span.pill", {}, kind), label && h("span", {}, label), dateAndTime(at)),
    markWords(h("p", {}, start > 0 && "…", quote, end < text.length && "…"), query),
  );
}

/**
 * The bounds of the text around the best match, which cut no word.
 * @param {string} text
 * @param {string} query
 */
function excerpt(text, query) {
  const words = wordsOf(text);
  const match = words[bestMatch(words, query)]?.start ?? 0;
  const earliest = Math.min(match - LEAD, text.length - EXCERPT);
  const start = earliest > 0 ? (words.find((word) => word.start >= earliest)?.start ?? 0) : 0;
  if (text.length <= start + EXCERPT) return [start, text.length];
  const last = words.findLast((word) => word.start < start + EXCERPT);
  return [start, last?.end ?? start + EXCERPT];
}

function open() {
  if (dialog.open) return;
  dialog.showModal();
  field.select();
  search();
}

/** @param {KeyboardEvent} event */
async function onKey(event) {
  const links = () => [...$("hits").querySelectorAll("a")];
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.isComposing) return;
  if (step) {
    event.preventDefault();
    const stops = [field, ...links()];
    stops[stops.findIndex((stop) => stop === event.target) + step]?.focus();
  } else if (event.key === "Enter" && event.target === field) {
    event.preventDefault();
    const isCurrent = !$("hits").inert && links().length > 0;
    if (isCurrent || ((await search()) && dialog.open)) links()[0]?.click();
  }
}

/** @param {() => void} showAgain Called for a hit that the address already names, which the browser would ignore. */
export function enableSearch(showAgain) {
  $("search-open").onclick = open;
  dialog.onkeydown = onKey;
  dialog.onclose = () => dialog.open || outdate();
  field.oninput = () => {
    outdate();
    timer = setTimeout(search, TYPING_MS);
  };
  $("hits").onclick = (event) => {
    const anchor = event.target instanceof Element && event.target.closest("a");
    if (!anchor || opensElsewhere(event)) return;
    dialog.close();
    if (anchor.href === location.href) showAgain();
  };
  addEventListener("keydown", (event) => {
    const isTyping = event.target instanceof Element && event.target.matches("input, textarea");
    if (event.key !== "/" || event.ctrlKey || event.metaKey || isTyping) return;
    event.preventDefault();
    open();
  });
}
