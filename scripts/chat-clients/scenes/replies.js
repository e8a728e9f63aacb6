// Streaming, attachments and Stop.

import assert from "node:assert/strict";

import { eventually, lookup } from "../stage/index.js";
import { call, gate, thought } from "../stage/model.js";

const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

export function replies(scene) {
  scene("reasoning, text and a call show before their reply ends", async (stage, client, model) => {
    const [thinking, writing, calling] = [gate(), gate(), gate()];
    model.will([thought("Which order?"), thinking, "Let me ", writing, "look.", lookup(calling)], ["Paid twice."]);
    await client.send("Check it");
    await stage.shows({ user: "Check it" }, { thought: "Which order?" });
    thinking.open();
    await stage.shows({ thought: "Which order?" }, { text: "Let me " });
    writing.open();
    await eventually(async () => assert.match(JSON.stringify((await client.view()).lines.at(-1)), /read_file.*order/));
    calling.open();
    await stage.ends(["Check it", "Let me look.", "Paid twice."]);
  });

  scene("a call that fails shows its error", async (stage, client, model) => {
    model.will([call("read_file", { path: "missing.txt" }), lookup()], ["One is missing."]);
    await client.send("Check both");
    await stage.ends(["Check both", "One is missing."]);
  });

  scene("an attachment reaches the model, and the history", async (stage, client, model) => {
    model.will(["A red pixel."]);
    await client.send("What is this?", {
      name: "pixel.png",
      mimeType: "image/png",
      buffer: Buffer.from(PIXEL, "base64"),
    });
    await stage.ends(["What is this?", "A red pixel."]);
    assert(model.lastRead.includes(`data:image/png;base64,${PIXEL}`));
  });

  scene("Stop takes back a call whose arguments are arriving", async (stage, client, model) => {
    model.will(["Looking.", lookup(gate())]);
    await client.send("Check it");
    await eventually(async () => assert.equal((await client.view()).lines.at(-1)?.tool, "read_file"));
    await client.stop();
    await stage.ends(["Check it", "Looking."], { outcome: "stopped" });
  });

  scene("Stop before the first word leaves no reply", async (stage, client, model) => {
    model.will([gate()]);
    await client.send("Hello");
    await eventually(() => assert.equal(model.requests.length, 1));
    await client.stop();
    await stage.ends(["Hello"], { outcome: "stopped" });
  });

  scene("Stop ends a reply, and the chat goes on", async (stage, client, model) => {
    model.will(["Once upon", gate()]);
    await client.send("Tell a story");
    await stage.shows({ text: "Once upon" });
    await client.stop();
    await stage.ends(["Tell a story", "Once upon"], { outcome: "stopped" });
    model.will(["Fine."]);
    await client.send("Enough");
    await stage.ends(["Tell a story", "Once upon", "Enough", "Fine."]);
  });
}
