// The page on a phone.

import assert from "node:assert/strict";

import { button, createSession, isInView, reaches, row, search, send } from "./actions.js";
import { PHONE, scene } from "./scene.js";

/** Checks that nothing sticks out sideways, and that every control is big enough for a finger. */
async function fits(page) {
  const { width } = page.viewportSize();
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width);
  assert.ok(await page.locator("#scroller").evaluate((box) => box.scrollWidth <= box.clientWidth));
  const small = await page
    .locator(":is(button, input, textarea, summary, #tree a, #hits a):visible")
    .evaluateAll((all) =>
      all
        .filter((control) => Math.min(control.offsetWidth, control.offsetHeight) < 44)
        .map((control) => control.outerHTML),
    );
  assert.deepEqual(small, []);
}

scene(
  "one pane shows at a time, each fits, and a waiting approval shows from all",
  async (page) => {
    const [red] = await page.evaluate(() => getComputedStyle(document.documentElement).backgroundColor.match(/\d+/));
    assert.ok(Number(red) < 64);
    await page.getByRole("button", { name: "Checkout is slow" }).tap();
    await button(page, "Plan").tap();
    const waiting = button(page, "roll_back waits for approval");
    for (const [name, pane] of [
      ["Plan", "#layers"],
      ["Sessions", "#sessions"],
    ]) {
      await button(page, name).tap();
      await isInView(page.locator("#waiting"));
      assert.equal(await page.locator(":is(#layers, #sessions, main):visible").count(), 1);
      assert.ok(await page.locator(pane).isVisible());
      await fits(page);
    }
    assert.equal(await page.title(), "(1) Main · Buffaly");
    await (await search(page, "tax")).first().waitFor();
    await fits(page);
    await button(page, "Close").tap();

    await waiting.tap();
    await isInView(row(page, ".call", "roll_back"));
    await fits(page);
    await button(page, "Approve").tap();
    await row(page, ".agent", "fast again").waitFor();
    await button(page, "Plan").tap();
    await waiting.waitFor({ state: "hidden" });
  },
  { ...PHONE, colorScheme: "dark" },
);

scene(
  "the status is whole beside a long name, and wide Markdown scrolls by itself",
  async (page) => {
    async function showsWhole(state) {
      await reaches(page, state);
      for (const width of [320, 360, 600]) {
        await page.setViewportSize({ width, height: 700 });
        const [status, next] = await Promise.all(
          [page.locator("#status"), page.locator("header button:visible").first()].map((part) => part.boundingBox()),
        );
        assert.ok(await page.locator("#status").evaluate((pill) => pill.scrollWidth <= pill.clientWidth));
        assert.ok(status.x + status.width <= next.x, `${state} is under a button at ${width} px`);
        await fits(page);
      }
    }
    await button(page, "Sessions").tap();
    await createSession(page, "A session with a name that is much too long for the header of a phone");
    const wide = "column".repeat(30);
    await send(page, `Wide:\n\n|${wide}|b|\n|-|-|\n|c|d|\n\n    ${wide}\n\n${wide}`);
    await row(page, ".agent table").waitFor();
    await send(page, "Run a load test.");
    await showsWhole("running");
    await button(page, "Kill").tap();
    await showsWhole("halted");
  },
  PHONE,
);
