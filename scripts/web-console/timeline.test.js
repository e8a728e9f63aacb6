// What the timeline shows of dates, rewinds and approvals, and how far back it goes.

import assert from "node:assert/strict";

import { button, isInView, row, search, send } from "./actions.js";
import { fakeEvents, fakeStatus, scene } from "./scene.js";

const approval = (id, fields) => ({ id, session: "Main", tool: "refund", reason: "Money.", arguments: {}, ...fields });

scene(
  "each day has a heading in the reader's time zone, and a hit has its date",
  async (page) => {
    await send(page, "Hello.");
    await row(page, ".agent").waitFor();
    assert.match(
      await (await search(page, "hello")).first().locator("time").textContent(),
      /^\w+ \d+, \d{4}, \d+:\d\d/,
    );

    const events = await fakeEvents(page);
    for (const at of ["2026-03-01T10:00:00Z", "2026-03-01T14:59:00Z", "2026-03-01T15:00:00Z"]) {
      await events.entry("input", { origin: "user", text: "Hi", at });
    }
    await row(page, ".user").nth(2).waitFor();
    assert.deepEqual(
      (await row(page, ":is(.day, time)").allTextContents()).map((text) => text.replace(/\s/g, " ")),
      ["Sunday, March 1, 2026", "7:00 PM", "11:59 PM", "Monday, March 2, 2026", "12:00 AM"],
    );
    assert.match(await row(page, "time").last().getAttribute("title"), /^Monday, March 2, 2026.*GMT\+9/);
  },
  { timezoneId: "Asia/Tokyo" },
);

scene("an edited message dims the entries that no longer count", async (page, server) => {
  await send(page, "Kept.");
  await row(page, ".agent", "Kept.").waitFor();
  await server.api("send?session=Main", { text: "Old.", key: "old" });
  await row(page, ".agent", "Old.").waitFor();
  await server.api("send?session=Main", { text: "New.", key: "new", replaces: "old" });
  await row(page, ".agent", "New.").waitFor();
  assert.equal(await row(page, ".note", "Rewound").count(), 1);
  const isDimmed = (rows) => rows.map((row) => getComputedStyle(row).opacity < 1);
  assert.deepEqual(await row(page, ".message").evaluateAll(isDimmed), [false, false, true, true, false, false]);
});

scene("an approval shows its deadline, and the arguments as the approver edited them", async (page, server) => {
  const deadline = "2026-03-02T09:30:00Z";
  await fakeStatus(page, server, { approvals: [approval("a", { deadline, arguments: { to: "an\u202en" } })] });
  const events = await fakeEvents(page);
  assert.match(await page.locator(".approval").textContent(), /to: "an\\u\{202e\}n"Decide by Mar 2, 2026, 9:30/);

  const blocks = [
    { type: "call", name: "refund", arguments: { amount: 900 } },
    { type: "call", name: "malformed", arguments: null },
  ];
  await events.entry("reply", { blocks, call_ids: ["a", "b"] });
  await events.entry("approval.requested", { call: "a", tool: "refund", deadline });
  await events.entry("approval.decided", {
    call: "a",
    decision: { approved: true, by: "ann", arguments: { amount: 9 } },
  });
  await row(page, ".note", "refund needs a decision by Mar 2, 2026, 9:30").waitFor();
  await row(page, ".note", "Approved by ann with edited arguments: amount: 9").waitFor();
  assert.match(await row(page, ".call", "refund").textContent(), /amount: 900.*edited by the approver:\namount: 9$/);
});

scene("a double click approves one call, though the next takes its place", async (page, server) => {
  const [approvals, decided] = [[approval("first")], []];
  await fakeStatus(page, server, { approvals });
  await page.route(/api\/decide/, (route) => {
    decided.push(route.request().postDataJSON().call);
    approvals[0] = approval("second");
    return route.fulfill({ status: 204 });
  });
  await button(page, "Approve").click();
  await page.locator("[id='Approve second']").waitFor();
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  await send(page, "Hello.");
  assert.deepEqual(decided, ["first"]);
});

scene("a long session opens at its end, and goes back on request", async (page, server) => {
  await send(page, "First words.");
  await row(page, ".agent", "First words.").waitFor();
  for (let count = 0; count < 320; count++) await server.api(`${count % 2 ? "resume" : "kill"}?session=Main`, {});
  await page.reload();
  await isInView(row(page, ".note", "Resumed").nth(149));
  assert.equal(await row(page, ".user").count(), 0);
  const first = await row(page, ".note").first().getAttribute("data-seq");
  await button(page, "Show earlier entries").click();
  await row(page, ".user", "First words.").waitFor();
  await row(page, ".note", "Resumed").nth(159).waitFor();
  await isInView(row(page, `[data-seq="${first}"]`));
});
