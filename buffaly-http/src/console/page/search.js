// The search dialog.

import { get } from "./api.js";
import { $, fill, h, link, time } from "./dom.js";

const EXCERPT = 220;

async function search() {
  const text = $("query").value;
  const { hits, caveats } = text.trim()
    ? await get("search", { text }).catch((error) => ({ hits: [], caveats: [`The search failed: ${error.message}.`] }))
    : { hits: [], caveats: [] };
  if (text !== $("query").value) return;
  fill(
    $("hits"),
    hits.map((found) => hit(found, text.match(/[\p{L}\p{N}]{2,}/gu))),
  );
  fill($("caveats"), text.trim() && `Hits: ${hits.length}. ${caveats.join(" ")}`);
}

function hit({ session, seq, at, kind, label, text }, terms) {
  // The terms are letters and digits alone, so they are safe in a pattern.
  const pattern = new RegExp(`(${terms?.join("|") ?? "$^"})`, "iu");
  const start = Math.max(0, Math.min(text.search(pattern) - EXCERPT / 4, text.length - EXCERPT));
  const excerpt = `${start ? "…" : ""}${text.slice(start, start + EXCERPT)}${text.length > start + EXCERPT ? "…" : ""}`;
  return h(
    "a",
    { href: link(session, seq), onclick: () => $("search").close() },
    h("p.byline", {}, h("b", {}, session), h("span.pill", {}, kind), label, h("time", {}, time(at))),
    h(
      "p",
      {},
      excerpt.split(pattern).map((part, index) => (index % 2 ? h("mark", {}, part) : part)),
    ),
  );
}

function open() {
  $("search").showModal();
  $("query").select();
}

export function enableSearch() {
  let timer;
  $("search-open").onclick = open;
  $("query").oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(search, 150);
  };
  $("search").onkeydown = (event) => {
    const stops = [$("query"), ...$("hits").children];
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) stops[stops.indexOf(event.target) + step]?.focus();
    else if (event.key === "Enter" && event.target === $("query") && !event.isComposing) stops[1]?.click();
    else return;
    event.preventDefault();
  };
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input, textarea")) return;
    event.preventDefault();
    open();
  });
}
