// Searching, and what opening a hit shows.

import assert from "node:assert/strict";

import { button, isInView, reaches, row, search, send } from "./actions.js";
import { fakeEvents, hold, PHONE, scene } from "./scene.js";

const SHORT = { viewport: { width: 1100, height: 520 } };
const ofKind = (hits, kind) => hits.filter({ has: hits.page().locator(".pill").getByText(kind, { exact: true }) });

/** Checks that one row is outlined, with the best match marked and in view, and gives that row's text. */
async function found(page, word) {
  const mark = page.locator(".found mark.current", { hasText: word });
  await isInView(mark);
  assert.equal(await page.locator(".found").count(), 1);
  return page.locator(".found").textContent();
}

scene(
  "a hit of every kind opens at the matching text, marked and in view",
  async (page) => {
    await send(page, "Checkout is slow.");
    await button(page, "Approve").click();
    await row(page, ".agent", "fast again").waitFor();
    for (const [query, kind, word, expected] of [
      ["tax lookup", "scratch", "Tax", /^Scratch.*Tax lookup: 38 queries/s],
      ["name the cause", "plan", "Name", /^Plan.*Name the cause/s],
      ["300", "task", "300", /^task-01.*under 300 ms/s],
      ["measuring latency", "call", "Measure", /^delegate.*metrics|^measure_latency/s],
      ["servers", "result", "servers", /^roll_back.*6 of 6 servers/s],
      ["drain", "reply", "drains", /^Agent.*database pool/s],
      ["fixes", "message", "fixes", /^Level 2/],
    ]) {
      await ofKind(await search(page, query), kind)
        .first()
        .click();
      assert.match(await found(page, word), expected);
    }

    // The second of two calls in one reply.
    await ofKind(await search(page, "delegate metrics"), "call")
      .first()
      .click();
    assert.match(await found(page, "delegate"), /name: metrics/);
    await page.reload();
    assert.match(await found(page, "delegate"), /name: metrics/);
  },
  SHORT,
);

scene(
  "a hit deep in a long reply is shown on a phone, and again after scrolling away",
  async (page) => {
    const steps = Array.from({ length: 40 }, (_, step) => `Step${"-".repeat(9)}${step}${"/drain/the/pool".repeat(12)}`);
    steps[29] += "/Crèmes/parseHeader/数据库";
    await send(page, steps.join("\n"));
    await row(page, ".agent", "Crèmes").waitFor();
    for (const [query, word] of [
      ["creme", "Crèmes"],
      ["header", "parseHeader"],
      ["数据", "数"],
      ["数据", "数"],
    ]) {
      await page.locator("#scroller").evaluate((scroller) => scroller.scrollTo(0, 0));
      await button(page, "Sessions").click();
      await ofKind(await search(page, query), "reply").click();
      assert.match(await found(page, word), /^Agent/);
    }
  },
  PHONE,
);

scene("the passage that was found is shown, though its words also come earlier or it has none", async (page) => {
  const events = await fakeEvents(page);
  const lines = ["The pool is fine.", ...Array(80).fill("Nothing here."), "Later the pool ran dry."];
  const markdown = lines.map((line) => ({ tag: "p", children: [line] }));
  await events.goTo({ session: "Main", entry: 1, quote: "Later the **pool** ran dry.", query: "pool" });
  await events.reply(lines.join("\n\n"), markdown);
  await found(page, "pool");
  assert.equal(await page.locator("p:has(> .current)").textContent(), "Later the pool ran dry.");

  await events.goTo({ session: "Main", entry: 1, quote: "Later the pool ran dry.", query: "exhaustion" });
  await events.reply(lines.join("\n\n"), markdown);
  await found(page, "Later");
  assert.equal(await page.locator(".found mark").count(), 5);
});

scene("a hit in text that the timeline lacks is shown as an excerpt", async (page) => {
  const events = await fakeEvents(page);
  await events.goTo({ session: "Main", entry: 1, quote: "Revenue fell in March", query: "revenue" });
  await events.entry("artifact.saved", { name: "report.txt" });
  assert.match(await found(page, "Revenue"), /report\.txt.*search excerpt.*fell in March/);
});

scene("Enter opens a hit of the query as it stands, however slow the search", async (page) => {
  for (const word of ["Apples", "Pears"]) {
    await send(page, word);
    await row(page, ".agent", word).waitFor();
  }
  await reaches(page, "idle");
  await (await search(page, "apples")).first().waitFor();
  const slow = await hold(page, /api\/search/);
  await page.getByLabel("Search for").fill("pears");
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Enter");
  await slow.held;
  assert.doesNotMatch(page.url(), /entry/);
  slow.release();
  await found(page, "Pears");

  await page.keyboard.press("/");
  await page.keyboard.type("quinces");
  await page.keyboard.press("Enter");
  await page.getByText("No hits.").waitFor();
  assert.match(page.url(), /query=pears/);
});
