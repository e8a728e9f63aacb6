// Diffs in approvals, and approvals for the rest of a session.

import assert from "node:assert/strict";

import { button, isInView } from "./actions.js";
import { fakeStatus, scene } from "./scene.js";

scene("a diff is shown as text, with its added and removed lines marked", async (page, server) => {
  const preview = "@@ -1,2 +1,2 @@\n \tsame\r\n-old\n+<img src=x onerror=alert(1)>\u202e\r!\n";
  const approvals = [{ id: "a", session: "Main", tool: "edit_file", arguments: {}, preview }];
  await fakeStatus(page, server, { approvals });
  await page.reload();
  assert.equal(await page.locator(".preview .added").textContent(), "+<img src=x onerror=alert(1)>\\u{202e}\\u{d}!\n");
  assert.equal(await page.locator(".preview .removed").textContent(), "-old\n");
  assert.match(await page.locator(".preview").textContent(), /\n \tsame\n/);
  assert.equal(await page.locator(".approval img").count(), 0);
  assert.equal(await button(page, "Always").count(), 0);
});

scene("Always says what it covers, and what it has allowed can be revoked", async (page, server) => {
  const always = "every call of edit_file";
  const waiting = { id: "a", session: "Main", tool: "edit_file", arguments: {}, always, preview: "+a\n".repeat(99) };
  const [status, sent] = [{ approvals: [waiting], standing: [] }, []];
  await fakeStatus(page, server, status);
  await page.route(/api\/(decide|revoke)/, (route) => {
    sent.push([new URL(route.request().url()).pathname, route.request().postDataJSON()]);
    Object.assign(status, { approvals: [], standing: status.approvals.map(({ id }) => ({ id, covers: always })) });
    return route.fulfill({ status: 204 });
  });
  await page.reload();
  await page.locator(".approval .always", { hasText: always }).waitFor();
  await isInView(button(page, "Approve"));
  await button(page, "Always").click();

  await page.getByText("Allowed for this session: 1").click();
  await page.locator("#standing li", { hasText: always }).waitFor();
  await button(page, "Revoke").click();
  await page.locator("#standing").waitFor({ state: "hidden" });
  assert.deepEqual(sent, [
    ["/api/decide", { call: "a", approved: true, always: true }],
    ["/api/revoke", { id: "a" }],
  ]);
});
