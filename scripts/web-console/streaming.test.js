// Replies as they arrive, through reloads and crashes.

import assert from "node:assert/strict";

import { banner, button, reaches, row, send } from "./actions.js";
import { fakeEvents, scene } from "./scene.js";

const streaming = (page, hasText) => page.locator("#streaming .text", { hasText });
const isDiscarded = (page) => streaming(page).waitFor({ state: "detached" });

/** Checks that the runbook so far is there from its first word, and once. */
async function isWhole(page, upTo) {
  const text = await streaming(page, upTo).textContent();
  const regions = [...text.matchAll(/Region (\d+)\./g)].map((match) => Number(match[1]));
  assert.match(text, /^Region 1\./);
  assert.deepEqual(
    regions,
    regions.map((_, index) => index + 1),
  );
}

scene(
  "text streams, the view follows it, and Stop keeps what had come",
  async (page) => {
    await send(page, "Write the runbook.");
    await streaming(page, "Region 3.").waitFor();
    assert.equal(await row(page, ".agent").count(), 0);
    await button(page, "Stop").click();
    await reaches(page, "stopped");
    const kept = await row(page, ".agent", "interrupted").locator(".text").textContent();
    assert.ok(kept.includes("Region 3.") && !kept.includes("Region 20."), kept);
    await isDiscarded(page);
    await page.waitForFunction(() => {
      const { scrollTop, scrollHeight, clientHeight } = document.getElementById("scroller");
      return scrollTop > 0 && scrollHeight - scrollTop - clientHeight < 2;
    });
  },
  { viewport: { width: 1000, height: 380 } },
);

scene("a reply starts at its first word after a reload, and after a crash has no dead text", async (page, server) => {
  // The earlier reply is loaded again too, and must not end the running one.
  await send(page, "Hello.");
  await row(page, ".agent", "Hello.").waitFor();
  await send(page, "Write the runbook.");
  await streaming(page, "Region 2.").waitFor();
  await page.reload();
  await isWhole(page, "Region 3.");

  await server.signal("SIGKILL");
  await isDiscarded(page);
  await server.start();
  await row(page, ".note", "another took the turn over").waitFor();
  await isWhole(page, "Region 2.");
});

scene("an attempt's text is never joined to another's, nor shown without its start", async (page) => {
  const events = await fakeEvents(page);
  await events.delta(1, 0, { text: "Dead " });
  await events.delta(2, 0, { reasoning: "Hm. " });
  await events.delta(2, 4, { text: "**Alive** " });
  await events.delta(2, 14, { call: { index: 0, tool: "look", arguments: '{"at":' } });
  await events.delta(2, 20, { call: { index: 0, tool: "look", arguments: "1}" } });
  assert.equal(await streaming(page, "1}").textContent(), 'Hm. **Alive** look {"at":1}');

  await events.disconnect();
  await isDiscarded(page);
  await events.delta(2, 22, { text: "mid-sentence" });
  await events.entry("notice", { text: "Seen" });
  await row(page, ".note", "Seen").waitFor();
  assert.equal(await streaming(page).count(), 0);

  for (const kind of ["reply", "reply.failed", "turn.recovered", "turn.completed"]) {
    await events.delta(3, 0, { text: kind });
    await streaming(page, kind).waitFor();
    await events.entry(kind, { blocks: [], outcome: "answered" });
    await isDiscarded(page);
  }
});

scene("the page outlives a crash of the server, with no gap and no repeat", async (page, server) => {
  const rows = () => row(page, "> *").evaluateAll((all) => all.map((row) => `${row.dataset.seq} ${row.textContent}`));
  await send(page, "Checkout is slow.");
  await row(page, ".call", "delegate").first().waitFor();
  await server.signal("SIGKILL");
  await banner(page, "cannot be reached").waitFor();
  await server.start();
  await button(page, "Approve").click();
  await row(page, ".agent", "fast again").waitFor();
  assert.equal(await banner(page).textContent(), "");

  const followed = await rows();
  await page.reload();
  await row(page, ".agent", "fast again").waitFor();
  assert.deepEqual(followed, await rows());
  assert.equal(await server.signal("SIGINT"), 0, "Ctrl-C ends it while a page is watching");
});

scene("a running call shows its latest lines as text, until its result comes", async (page) => {
  const events = await fakeEvents(page);
  const blocks = [{ type: "call", name: "run_command", arguments: { command: "make" } }];
  await events.entry("reply", { blocks, call_ids: ["1-0"], finish: "complete" });
  await events.output("1-0", "first\n" + "more\n".repeat(9));
  await events.output("1-0", "<b>last</b>\n");
  const output = row(page, ".call").locator(".output", { hasText: "<b>last</b>" });
  await output.waitFor();
  assert.doesNotMatch(await output.textContent(), /first/);

  await events.entry("call.finished", { call: "1-0", status: "succeeded", text: "Exit status 0." });
  await output.waitFor({ state: "detached" });
});
