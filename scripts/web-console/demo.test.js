// The scripted demo, from end to end.

import assert from "node:assert/strict";

import { button, createSession, reaches, row, send } from "./actions.js";
import { scene } from "./scene.js";

scene("an incident is planned, delegated, nudged, approved and closed", async (page) => {
  await page.getByRole("button", { name: "Checkout is slow" }).click();
  await row(page, ".guidance", "checkout is still slow").waitFor();
  assert.equal(await row(page, ".guidance .byline b").textContent(), "Level 2");
  await reaches(page, "waiting");
  assert.equal(await page.locator("#plan .next").textContent(), "Roll back");
  assert.match(await page.locator("#scratch").textContent(), /38 queries/);
  assert.match((await page.locator("#tree ul ul .name").allTextContents()).join(), /^level-2,log-\d+,metrics-\d+$/);
  assert.match(await page.locator(".approval").textContent(), /roll_back.*service: "checkout"/);

  await button(page, "Approve").press("Enter");
  await row(page, ".agent", "p95 is 175 ms").waitFor();
  assert.deepEqual(await row(page, ".agent th").allTextContents(), ["Release", "p95"]);
  await page.locator("#tasks .closed").waitFor();
  await page.locator("#plan .done").nth(3).waitFor();
  assert.equal(await page.locator(".approval").count(), 0);

  await page.getByRole("link", { name: "level-2" }).click();
  await row(page, ".agent", "checkout is still slow").waitFor();
  assert.ok(await page.locator("#composer").isHidden());
});

scene(
  "a second run agrees with the first, in a new session and in the same one after a restart",
  async (page, server) => {
    await createSession(page, "First");
    await send(page, "Checkout is slow.");
    await button(page, "Approve").click();
    await row(page, ".agent", "fast again").waitFor();

    await createSession(page, "Second");
    await send(page, "Checkout is slow.");
    await row(page, ".call", "Measure its latency").filter({ hasText: "p95 is 2,400 ms" }).waitFor();

    await server.signal("SIGKILL");
    await server.start();
    await page.goBack();
    await send(page, "Checkout is slow.");
    assert.match(await row(page, ".agent", "nothing to fix").textContent(), /175 ms on release 4\.1/);
    assert.equal(await row(page, ".call", "roll_back").count(), 1);
    assert.equal(await page.locator("#tasks .task").count(), 1);
  },
);

scene("a denied call does not run, and a second run closes the task that it left open", async (page) => {
  await send(page, "Checkout is slow.");
  await button(page, "Deny").click();
  await row(page, ".agent", "left it as it is").waitFor();
  assert.equal(await row(page, ".call", "roll_back").getAttribute("data-state"), "denied");

  await send(page, "Checkout is slow.");
  await button(page, "Approve").click();
  await row(page, ".agent", "fast again").waitFor();
  await page.locator("#tasks .closed").waitFor();
  assert.equal(await page.locator("#tasks .task").count(), 1);
});

scene("Kill aborts a tool, and messages wait for Resume", async (page) => {
  await send(page, "Run a load test.");
  await row(page, '.call[data-state="running"]').waitFor();
  await button(page, "Kill").click();
  await reaches(page, "halted");
  await row(page, '.call[data-state="unknown"]').waitFor();
  await send(page, "Hello.");
  await page.locator("#queue .user", { hasText: "Hello." }).waitFor();
  await button(page, "Resume").click();
  await row(page, ".agent", "Hello.").waitFor();
  assert.equal(await page.locator(".user", { hasText: "Hello." }).count(), 1);
});

scene("the suggestions are the server's, and may be none", async (page) => {
  await page.locator("#suggestions button").nth(2).waitFor();
  await page.route(/api\/console/, (route) => route.fulfill({ json: { suggestions: [] } }));
  await page.reload();
  await page.getByText("No messages yet").waitFor();
  assert.equal(await page.locator("#suggestions button").count(), 0);
});
