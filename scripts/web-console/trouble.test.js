// The error banner, and when it goes.

import assert from "node:assert/strict";

import { banner, button, createSession, field, openSession, row, send } from "./actions.js";
import { hold, refreshed, refuse, scene } from "./scene.js";

const isCleared = (page) => banner(page).waitFor({ state: "hidden" });

scene("the banner goes when the server is back, and the unsent message stays", async (page, server) => {
  await server.signal("SIGKILL");
  await banner(page, "Cannot update the page: the server cannot be reached").waitFor();
  await field(page).fill("Hello.");
  await field(page).press("Enter");
  await banner(page, "Could not send the message to Main").waitFor();
  await server.start();
  await isCleared(page);
  assert.equal(await field(page).inputValue(), "Hello.");
  assert.ok(await page.getByText("may not have arrived").isVisible());
});

scene("the banner of a single failed request goes by itself", async (page) => {
  await page.route(/api\/send/, (route) => route.fulfill({ status: 502, body: "<h1>Bad Gateway</h1>" }));
  await field(page).fill("Hello.");
  await field(page).press("Enter");
  await banner(page, "the server answered 502.").waitFor();
  await isCleared(page);
});

scene("a refusal gives the server's reason, until it is dismissed or the session is left", async (page) => {
  await createSession(page, "Other");
  await page.route(/api\/send/, refuse(429, "queue_full", "the queue is full"));
  await field(page).fill("Hello.");
  await field(page).press("Enter");
  await refreshed(page);
  assert.equal(await banner(page).textContent(), "Could not send the message to Other: the queue is full.");
  await button(page, "Dismiss").click();
  await isCleared(page);

  await field(page).press("Enter");
  await banner(page, "the queue is full").waitFor();
  await openSession(page, "Main");
  assert.equal(await banner(page).textContent(), "");
  assert.ok(await page.getByText("may not have arrived").isHidden());
});

scene("a Kill that fails after its session was left is reported with that session's name", async (page) => {
  await createSession(page, "Other");
  await send(page, "Run a load test.");
  await page.route(/api\/kill/, refuse(503, "store", "the store is down"));
  const slow = await hold(page, /api\/kill/);
  await button(page, "Kill").click();
  await openSession(page, "Main");
  slow.release();
  await banner(page, "Could not kill Other: the store is down.").waitFor();
});

scene("a timeline that cannot be followed says so, until it can", async (page) => {
  await send(page, "Hello.");
  await page.route(/api\/events/, refuse(429, "busy", "too many streams"));
  await page.reload();
  await banner(page, "Cannot follow the timeline: too many streams").waitFor();
  await page.unroute(/api\/events/);
  await row(page, ".agent", "Hello.").waitFor();
  await isCleared(page);
});
