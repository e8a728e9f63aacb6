// Tests that each have a console and a browser profile of their own.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { goTo, reaches } from "./actions.js";
import { Console, launchChromium } from "./harness.js";

export const PHONE = { viewport: { width: 360, height: 700 }, hasTouch: true, isMobile: true };

export const browser = await launchChromium();
after(() => browser.close());

/** A test that starts in the idle session `Main`. It fails if any of its tabs throws, alerts or breaks its policy. */
export function scene(name, play, options = {}) {
  test(name, { timeout: 90_000 }, async (context) => {
    const server = await new Console().start();
    const profile = await browser.newContext({ locale: "en-US", timezoneId: "UTC", ...options });
    context.after(() => profile.close().finally(() => server.remove()));
    const faults = [];
    profile.on("weberror", (thrown) => faults.push(thrown.error().stack));
    profile.on("dialog", (dialog) => faults.push(`alert: ${dialog.message()}`) && dialog.dismiss());
    profile.on("console", (line) => {
      const isFault = /Content.Security.Policy|Trusted|(Range|Reference|Type)Error: (?!network|Failed to fetch)/;
      if (isFault.test(line.text())) faults.push(line.text());
    });
    const page = await profile.newPage();
    await page.goto(server.link);
    await reaches(page, "idle");
    await play(page, server);
    assert.deepEqual(faults, []);
  });
}

/** Holds back the page's requests to some routes, as a slow server would, until `release` is called. */
export async function hold(page, routes) {
  let release, onHeld;
  const released = new Promise((resolve) => (release = resolve));
  const held = new Promise((resolve) => (onHeld = resolve));
  await page.route(routes, async (route) => {
    onHeld();
    await released;
    await route.fallback();
  });
  return { held, release };
}

/** Answers as the server does when it refuses a request. */
export const refuse = (status, kind, message) => (route) =>
  route.fulfill({ status, json: { error: { kind, message } } });

/** Has the session's status hold whatever `fields` does at the time. */
export async function fakeStatus(page, server, fields) {
  const state = await server.api("state?session=Main");
  await page.route(/api\/state/, (route) =>
    route.fulfill({ json: { ...state, status: { ...state.status, ...fields } } }),
  );
}

/** Waits for a load of the session's state that starts after now, and for the page to have shown it. */
export async function refreshed(page) {
  // One load runs at a time, so the second's start shows that the first is over.
  for (let loads = 0; loads < 2; loads++) await page.waitForRequest(/api\/state/);
}

/**
 * Reloads the page with a stream of events that the test writes, for what the scripted model never does. It stands
 * in for `fetch`, since Playwright can only answer a request all at once.
 */
export async function fakeEvents(page) {
  await page.addInitScript(() => {
    const real = fetch;
    window.fetch = async (address, options) => {
      if (!address.startsWith("api/events")) return real(address, options);
      const body = new ReadableStream({ start: (controller) => void (window.events = controller) });
      return new Response(body.pipeThrough(new TextEncoderStream()));
    };
  });
  await page.reload();
  const connected = () => page.waitForFunction(() => window.events);
  const send = async (data) => {
    await connected();
    await page.evaluate((text) => window.events.enqueue(`: keep-alive\n\ndata: ${text}\n\n`), JSON.stringify(data));
  };
  let seq = 0;
  const entry = (kind, fields, markdown) =>
    send({ entry: { seq: ++seq, at: "2026-03-01T12:00:00Z", kind, ...fields }, markdown });
  return {
    entry,
    reply: (text, markdown) => entry("reply", { text, blocks: [], finish: "complete" }, markdown),
    delta: (attempt, position, delta) => send({ attempt, position, delta }),
    output: (call, output) => send({ call, output }),
    /** Goes to a place, whose timeline starts again from its first entry. */
    async goTo(place) {
      await connected();
      await page.evaluate(() => (window.events = undefined));
      await goTo(page, place);
      seq = 0;
    },
    async disconnect() {
      await page.evaluate(() => void (window.events = window.events.close()));
      await connected();
    },
  };
}
