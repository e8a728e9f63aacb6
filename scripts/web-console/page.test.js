// Uses the console's page as a person would. `npm install && npm test`, once the example is built.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { button, Console, createSession, launchChromium, reaches, send } from "./harness.js";

const MARKUP = `<img src=x onerror=alert(1)><script>alert(2)</script><b id=planted>bold</b>`;
const browser = await launchChromium();
after(() => browser.close());

/** A test with a console and a page of its own. It fails if the page throws, alerts or breaks its policy. */
function scene(name, play, options = {}) {
  test(name, async (context) => {
    const server = await new Console().start();
    const page = await browser.newPage(options);
    context.after(() => page.close().finally(() => server.remove()));
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on("dialog", (dialog) => faults.push(`alert: ${dialog.message()}`) && dialog.dismiss());
    page.on(
      "console",
      (line) => /Content.Security.Policy|Trusted|TypeError: (?!network)/.test(line.text()) && faults.push(line.text()),
    );
    await page.goto(server.link);
    await reaches(page, "idle");
    await play(page, server);
    assert.deepEqual(faults, []);
  });
}

const row = (page, kind, hasText) => page.locator(`#entries ${kind}`, { hasText });
const rows = (page) =>
  page.locator("#entries > *").evaluateAll((all) => all.map((row) => `${row.dataset.seq} ${row.textContent}`));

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
  await page.locator("#tasks .closed").waitFor();
  assert.equal(await page.locator("#plan .done").count(), 4);
  assert.equal(await page.locator(".approval").count(), 0);

  await page.getByRole("link", { name: "level-2" }).click();
  await row(page, ".agent", "checkout is still slow").waitFor();
  assert.ok(await page.locator("#composer").isHidden());
});

scene("a denied call does not run", async (page) => {
  await send(page, "Checkout is slow.");
  await button(page, "Deny").click();
  await row(page, ".agent", "left it as it is").waitFor();
  assert.equal(await row(page, ".call", "roll_back").getAttribute("data-state"), "denied");
});

scene(
  "text streams, the view follows it, and Stop keeps what had come",
  async (page) => {
    await send(page, "Write the runbook.");
    await page.locator("#draft", { hasText: "Region 3." }).waitFor();
    assert.equal(await row(page, ".agent").count(), 0);
    await button(page, "Stop").click();
    await reaches(page, "stopped");
    const kept = await row(page, ".agent", "interrupted").locator(".text").textContent();
    assert.ok(kept.includes("Region 3.") && !kept.includes("Region 20."), kept);
    assert.equal(await page.locator("#draft").textContent(), "");
    await page.waitForFunction(() => {
      const { scrollTop, scrollHeight, clientHeight } = document.getElementById("scroller");
      return scrollTop > 0 && scrollHeight - scrollTop - clientHeight < 2;
    });
  },
  { viewport: { width: 1000, height: 380 } },
);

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

scene("markup from a user, a model or a tool stays text, also when it is searched for", async (page) => {
  const planted = page.locator("img:not(.brand img), body script, #planted");
  await createSession(page, `../${MARKUP}`);
  await send(page, `[Level 2] ${MARKUP}`);
  await row(page, ".agent", MARKUP).waitFor();
  assert.equal(await row(page, ".guidance").count(), 0);
  assert.equal(await planted.count(), 0);

  await send(page, "Checkout is slow.");
  await reaches(page, "waiting");
  await row(page, ".guidance").click();
  await page.keyboard.press("/");
  await page.keyboard.type("coupon");
  const hit = page.locator("#hits a", { hasText: "read_log" }).filter({ hasText: "coupon" });
  assert.match(await hit.textContent(), /coupon=<img src=x/);
  assert.equal(await hit.locator("mark").textContent(), "coupon");
  await hit.press("Enter");
  assert.match(await page.locator(".found[open] .result").textContent(), /<img src=x onerror=alert\(1\)>/);
  assert.equal(await planted.count(), 0);
});

scene("the page outlives a crash of the server, with no gap and no repeat", async (page, server) => {
  await send(page, "Checkout is slow.");
  await row(page, ".call", "delegate").first().waitFor();
  await server.signal("SIGKILL");
  await page.getByRole("alert").getByText("cannot be reached").waitFor();
  await server.start();
  await button(page, "Approve").click();
  await row(page, ".agent", "fast again").waitFor();
  assert.equal(await page.getByRole("alert", { includeHidden: true }).textContent(), "");

  const followed = await rows(page);
  await page.reload();
  await row(page, ".agent", "fast again").waitFor();
  assert.deepEqual(followed, await rows(page));
  assert.equal(await server.signal("SIGINT"), 0, "Ctrl-C ends it while a page is watching");
});

scene("a long session opens at its end, and goes back on request", async (page) => {
  await send(page, "First words.");
  await row(page, ".agent", "First words.").waitFor();
  await page.evaluate(async () => {
    const { post } = await import("./api.js");
    for (let count = 0; count < 320; count++) await post(count % 2 ? "resume" : "kill", { session: "Checkout" });
  });
  await page.reload();
  await button(page, "Show earlier entries").waitFor();
  assert.equal(await row(page, ".user").count(), 0);
  await button(page, "Show earlier entries").click();
  await row(page, ".user", "First words.").waitFor();
  await row(page, ".note", "Resumed").nth(159).waitFor();
  assert.ok(await page.evaluate(() => document.getElementById("scroller").scrollTop < 1000), "it stays where it was");
});

scene("a message whose response is lost can be sent again, and arrives once", async (page) => {
  await page.route("**/api/send?*", (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await page.getByLabel("Message", { exact: true }).fill("Hello.");
  await button(page, "Send").click();
  await page.getByRole("alert").getByText("did not work").waitFor();
  await button(page, "Send").click();
  await page.getByRole("alert").waitFor({ state: "hidden" });
  await send(page, "Goodbye.");
  await row(page, ".agent", "Goodbye.").waitFor();
  assert.equal(await row(page, ".user", "Hello.").count(), 1);
});

scene("the token leaves the address, and a page without it says what to do", async (page) => {
  assert.doesNotMatch(page.url(), /token/);
  const stranger = await browser.newPage();
  await stranger.goto(page.url());
  await stranger.getByRole("alert").getByText("open the link that the console printed").waitFor();
  assert.equal(await stranger.locator("#tree a").count(), 0);
  await stranger.close();
});

scene(
  "a narrow, dark window shows one pane at a time",
  async (page) => {
    const [red] = await page.evaluate(() => getComputedStyle(document.documentElement).backgroundColor.match(/\d+/));
    assert.ok(Number(red) < 64);
    await send(page, "Checkout is slow.");
    await button(page, "Approve").waitFor();
    for (const [name, pane] of [
      ["Plan", "#layers"],
      ["Sessions", "#sessions"],
      ["Timeline", "main"],
    ]) {
      await button(page, name).click();
      assert.equal(await page.locator(":is(#layers, #sessions, main):visible").count(), 1);
      assert.ok(await page.locator(pane).isVisible());
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
    }
  },
  { viewport: { width: 360, height: 700 }, colorScheme: "dark" },
);
