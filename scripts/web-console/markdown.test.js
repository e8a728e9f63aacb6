// Markdown is rendered, and nothing else becomes markup.

import assert from "node:assert/strict";

import { createSession, row, search, send } from "./actions.js";
import { fakeEvents, scene } from "./scene.js";

const MARKUP = `<img src=x onerror=alert(1)><script>alert(2)</script><b id=planted>bold</b>`;
const planted = (page) => page.locator("img:not(.brand img), body script, iframe, #planted");

scene("a reply's Markdown is rendered, and a user's is not", async (page) => {
  const source = [
    "Now:",
    "## Steps",
    "3. **Drain** the `pool`\n4. ~~Wait~~",
    "| Release | p95 |\n|---|---|\n| 4.1 | 175 |",
    "```\na < b\n```",
    "[Docs](https://docs.example/a) [Bad](javascript:alert(1)) ![Chart](https://docs.example/c.png)",
    "End",
  ];
  await send(page, source.join("\n\n"));
  const reply = row(page, ".agent .text");
  await reply.getByRole("heading", { name: "Steps" }).waitFor();
  assert.equal(await reply.locator("ol").getAttribute("start"), "3");
  assert.deepEqual(await reply.locator("li :is(strong, code, del)").allTextContents(), ["Drain", "pool", "Wait"]);
  assert.deepEqual(await reply.locator("th, td").allTextContents(), ["Release", "p95", "4.1", "175"]);
  assert.equal((await reply.locator("pre").textContent()).trim(), "a < b");
  assert.deepEqual(await reply.locator("a").evaluateAll((links) => links.map((a) => `${a.text} ${a.href} ${a.rel}`)), [
    "Docs https://docs.example/a noopener noreferrer",
    "Chart https://docs.example/c.png noopener noreferrer",
  ]);
  assert.equal(await planted(page).count(), 0);
  assert.equal(await row(page, ".user .text").textContent(), source.join("\n\n"));
});

scene("tags, attributes and link schemes that are not allowed leave only their text", async (page) => {
  const events = await fakeEvents(page);
  const hrefs = ["javascript:alert(1)", " JaVa\tScript:alert(1)", "data:text/html,x", "#token=x", "//docs.example", 7];
  let deep = "bottom";
  for (let depth = 0; depth < 500; depth++) deep = { tag: "em", children: [deep] };
  await events.reply("Source", [
    ...["script", "img", "iframe", "p.approval", "constructor"].map((tag) => ({ tag, children: ["t"] })),
    ...hrefs.map((href) => ({ tag: "a", href, children: ["l"] })),
    { tag: "p", id: "planted", onclick: "alert(1)", href: "https://docs.example", children: ["p"] },
    { tag: "a", href: "mailto:ops@docs.example", children: [] },
    null,
  ]);
  assert.equal(
    await row(page, ".markdown").innerHTML(),
    'tttttllllll<p>p</p><a href="mailto:ops@docs.example" title="mailto:ops@docs.example" target="_blank" ' +
      'rel="noopener noreferrer">mailto:ops@docs.example</a>',
  );
  await events.reply("Source", [deep]);
  await row(page, ".markdown", "…").waitFor();
});

scene("markup from a user, a model or a tool stays text, also when it is searched for", async (page) => {
  await createSession(page, `../${MARKUP}`);
  await send(page, `[Level 2] ${MARKUP}`);
  await row(page, ".agent", MARKUP).waitFor();
  assert.equal(await row(page, ".guidance").count(), 0);
  assert.equal(await planted(page).count(), 0);

  await send(page, "Checkout is slow.");
  await row(page, ".call", "coupon").waitFor();
  const hit = (await search(page, "coupon")).filter({ hasText: /read_log.*coupon/s });
  assert.match(await hit.textContent(), /coupon=<img src=x/);
  assert.equal(await hit.locator("mark").textContent(), "coupon");
  await hit.press("Enter");
  assert.match(await page.locator(".found[open] .result").textContent(), /<img src=x onerror=alert\(1\)>/);
  assert.equal(await planted(page).count(), 0);
});
