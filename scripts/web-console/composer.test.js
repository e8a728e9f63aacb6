// Drafts, and sending them.

import assert from "node:assert/strict";

import { banner, button, createSession, field, openSession, reaches, row, send } from "./actions.js";
import { hold, scene } from "./scene.js";

scene("each session keeps its own draft, also across a reload, until it is sent", async (page) => {
  await field(page).fill("For Main\nalone");
  await createSession(page, "Other");
  assert.equal(await field(page).inputValue(), "");
  await field(page).fill("For Other");
  await page.reload();
  await reaches(page, "idle");
  assert.equal(await field(page).inputValue(), "For Other");

  await openSession(page, "Main");
  assert.equal(await field(page).inputValue(), "For Main\nalone");
  await field(page).press("Enter");
  await row(page, ".agent", "For Main").waitFor();
  await page.reload();
  await reaches(page, "idle");
  assert.equal(await field(page).inputValue(), "");
});

scene("a slow send goes once to its own session, and clears only that session's draft", async (page) => {
  await createSession(page, "Other");
  const slow = await hold(page, /api\/send/);
  await field(page).fill("Same words");
  await field(page).press("Enter");
  await field(page).press("Enter");
  await openSession(page, "Main");
  await field(page).fill("Same words");
  const answered = page.waitForResponse(/api\/send/);
  slow.release();
  await answered;

  await openSession(page, "Other");
  await row(page, ".agent", "Same words").waitFor();
  assert.equal(await row(page, ".user").count(), 1);
  assert.equal(await field(page).inputValue(), "");
  await openSession(page, "Main");
  await page.getByText("No messages yet").waitFor();
  assert.equal(await field(page).inputValue(), "Same words");
});

scene("a message whose response is lost can be sent again after a reload, and arrives once", async (page) => {
  await page.route(/api\/send/, (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await field(page).fill("Hello.");
  await button(page, "Send").click();
  await banner(page, "Could not send").waitFor();
  await page.reload();
  await page.getByText("may not have arrived").waitFor();
  await send(page, "Hello.");
  assert.ok(await page.getByText("may not have arrived").isHidden());
  await send(page, "Goodbye.");
  await row(page, ".agent", "Goodbye.").waitFor();
  assert.equal(await row(page, ".user", "Hello.").count(), 1);
});

scene("the page works, and keeps drafts apart, where the browser refuses storage", async (page, server) => {
  const tab = await page.context().newPage();
  await tab.addInitScript(() => {
    const get = () => {
      throw new DOMException("Access is denied", "SecurityError");
    };
    for (const name of ["localStorage", "sessionStorage"]) Object.defineProperty(window, name, { get });
  });
  await tab.goto(server.link);
  await reaches(tab, "idle");
  await field(tab).fill("For Main");
  await createSession(tab, "Other");
  await send(tab, "Hello.");
  await openSession(tab, "Main");
  assert.equal(await field(tab).inputValue(), "For Main");
});
