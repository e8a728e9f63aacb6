// Moving between sessions and tabs.

import assert from "node:assert/strict";

import { banner, button, createSession, field, goTo, isNamed, openSession, reaches, row, send } from "./actions.js";
import { browser, hold, refreshed, scene } from "./scene.js";

const stateOf = async (server, session) => (await server.api(`state?session=${session}`)).status.state;

scene("with a slow server, the controls act only on the session that the header names", async (page, server) => {
  await send(page, "Run a load test.");
  await createSession(page, "Other");
  await send(page, "Run a load test.");
  await row(page, '.call[data-state="running"]').waitFor();

  const slow = await hold(page, /api\/(state|sessions)/);
  await slow.held;
  await openSession(page, "Main");
  assert.equal(await page.title(), "Main · Buffaly");
  assert.equal(await page.locator("#tree [aria-current]").getAttribute("title"), "Main");
  assert.equal(await page.locator("#status").textContent(), "loading");
  assert.ok((await button(page, "Kill").isDisabled()) && (await button(page, "Stop").isDisabled()));
  assert.equal(await page.locator("#entries > *").count(), 0);

  slow.release();
  await button(page, "Kill").click();
  await reaches(page, "halted");
  assert.deepEqual([await stateOf(server, "Main"), await stateOf(server, "Other")], ["halted", "running"]);
});

scene("a session that is slow to load does not hold up the next", async (page, server) => {
  await server.api("sessions", { session: "Slow" });
  const slow = await hold(page, /api\/state\?session=Slow/);
  await openSession(page, "Slow");
  await slow.held;
  await openSession(page, "Main");
  await reaches(page, "idle");
  slow.release();
  await refreshed(page);
  assert.equal(await page.locator("#title").textContent(), "Main");
});

scene("a link to a missing session keeps nothing of the last, and loads it once it exists", async (page, server) => {
  await send(page, "Checkout is slow.");
  await button(page, "Approve").waitFor();
  await goTo(page, { session: "Gone", entry: 9999 });
  await page.getByText("There is no such session").waitFor();
  await isNamed(page, "Gone");
  assert.equal(await page.locator(".approval, #entries > *, #layers > div > *, #composer:visible").count(), 0);
  assert.equal(await page.locator("header button:enabled:visible").count(), 0);
  assert.equal(await banner(page).textContent(), "");

  await server.api("sessions", { session: "Gone" });
  await send(page, "Hello.");
  await row(page, ".agent", "Hello.").waitFor();
});

scene("a session that is slow to be created does not pull the reader away", async (page, server) => {
  await server.api("sessions", { session: "Other" });
  const slow = await hold(page, /api\/sessions/);
  await page.getByLabel("New session").fill("Late");
  await page.keyboard.press("Enter");
  await goTo(page, { session: "Other" });
  await field(page).fill("Typing here");
  slow.release();
  await page.waitForFunction(() => !document.getElementById("new-session").value);
  assert.equal(await page.locator("#title").textContent(), "Other");
});

scene("a session opens in a new tab", async (page, server) => {
  await server.api("sessions", { session: "Other" });
  const opened = page.context().waitForEvent("page");
  await page.getByRole("link", { name: "Other" }).click({ modifiers: ["ControlOrMeta"] });
  const tab = await opened;
  await tab.bringToFront();
  await isNamed(tab, "Other");
  await send(tab, "Hello.");
  await row(tab, ".agent", "Hello.").waitFor();
  assert.equal(await page.locator("#title").textContent(), "Main");
});

scene("hidden tabs leave their connections to others, and catch up when they are shown", async (page) => {
  // A headless browser shows every tab.
  const setHidden = (tab, value) =>
    tab.evaluate((value) => {
      Object.defineProperty(document, "hidden", { value, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"));
    }, value);
  await send(page, "Hello.");
  let tab = page;
  for (let count = 0; count < 6; count++) {
    await row(tab, ".user", "Hello.").waitFor();
    await setHidden(tab, true);
    tab = await page.context().newPage();
    await tab.goto(page.url());
  }
  await send(tab, "Goodbye.");
  await row(tab, ".agent", "Goodbye.").waitFor();
  await setHidden(page, false);
  await row(page, ".agent", "Goodbye.").waitFor();
  assert.equal(await row(page, ".user").count(), 2);
});

scene("the token leaves the address, and a browser without it says what to do", async (page, server) => {
  assert.doesNotMatch(page.url(), /token/);
  const stranger = await browser.newPage();
  await stranger.goto(page.url());
  await banner(stranger, "open the link").waitFor();
  assert.equal(await stranger.locator("#tree a").count(), 0);

  await server.api("sessions", { session: "Other" });
  await stranger.goto(`${server.link}&session=Other`);
  await reaches(stranger, "idle");
  assert.equal(new URL(stranger.url()).hash, "#session=Other");
  assert.equal(await banner(stranger).textContent(), "");
  await stranger.close();
});
