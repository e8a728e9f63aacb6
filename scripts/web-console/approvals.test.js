// Diffs in approvals, and approvals for the rest of a session.

import assert from "node:assert/strict";

import { button, row, send } from "./actions.js";
import { scene } from "./scene.js";

scene("a diff is shown as text, with its added and removed lines marked", async (page, server) => {
  const state = await server.api("state?session=Main");
  const preview = "@@ -1,2 +1,2 @@\n \tsame\r\n-old\n+<img src=x onerror=alert(1)>\u202e\r!\n";
  const approvals = [{ id: "a", session: "Main", tool: "edit_file", arguments: {}, preview }];
  await page.route(/api\/state/, (route) =>
    route.fulfill({ json: { ...state, status: { ...state.status, approvals } } }),
  );
  await page.reload();
  assert.equal(await page.locator(".preview .added").textContent(), "+<img src=x onerror=alert(1)>\\u{202e}\\u{d}!\n");
  assert.equal(await page.locator(".preview .removed").textContent(), "-old\n");
  assert.match(await page.locator(".preview").textContent(), /\n \tsame\n/);
  assert.equal(await page.locator(".approval img").count(), 0);
  assert.equal(await button(page, "Always").count(), 0);
});

scene("Always says what it covers, outlasts the server, and can be revoked", async (page, server) => {
  await send(page, "Checkout is slow.");
  assert.match(await page.locator(".approval .always").textContent(), /roll_back with exactly .*"checkout"/);
  await button(page, "Always").click();
  await row(page, ".note", "for the rest of the session").waitFor();
  await row(page, ".agent", "fast again").waitFor();

  await server.signal("SIGKILL");
  await server.start();
  await page.reload();
  await page.getByText("Allowed for this session: 1").click();
  assert.match(await page.locator("#standing li").textContent(), /^roll_back with exactly/);
  await button(page, "Revoke").click();
  await page.locator("#standing").waitFor({ state: "hidden" });
  assert.deepEqual((await server.api("status?session=Main")).standing, []);
});
