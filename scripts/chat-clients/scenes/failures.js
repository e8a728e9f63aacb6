// Attempts and turns that fail.

import assert from "node:assert/strict";

import { command, effect, eventually, lookup } from "../stage/index.js";
import { gate, OUTAGE, REFUSAL, thought } from "../stage/model.js";

export function failures(scene) {
  scene("a retry takes the place of the attempt that failed", async (stage, client, model) => {
    const [failing, retrying] = [gate(), gate()];
    model.will(["Looking.", lookup()], [thought("Hm."), "It was nev", failing, OUTAGE], ["It was ", retrying, "paid."]);
    await client.send("Check it");
    await stage.shows({ text: "It was nev" });
    failing.open();
    await stage.shows({ text: "It was " });
    assert.doesNotMatch(JSON.stringify(await client.view()), /Hm|nev/);
    retrying.open();
    await stage.ends(["Check it", "Looking.", "It was paid."]);
  });

  scene("a call of an attempt that failed is taken back", async (stage, client, model) => {
    const failing = gate();
    model.will([effect("wrong"), failing, OUTAGE], [effect("refund")], ["Done."]);
    await client.send("Refund it");
    await stage.shows({ tool: "run_command", input: command("wrong"), state: "open" });
    failing.open();
    await stage.approve("refund");
    await stage.ends(["Refund it", "Done."], { ledger: ["refund"] });
  });

  scene("a failed turn shows its error, and can be tried again", async (stage, client, model) => {
    model.will(REFUSAL);
    await client.send("Hello");
    await stage.ends(["Hello"], { outcome: "failed" });
    model.will(["Hello to you."]);
    await client.regenerate();
    await stage.ends(["Hello", "Hello to you."]);
  });

  scene("a message to a killed session shows an error, and is answered after Resume", async (stage, client, model) => {
    model.will(["Hello to you."]);
    await client.send("Hello");
    await stage.ends(["Hello", "Hello to you."]);
    await stage.api(`kill?session=${stage.chat}`, {});
    await client.send("Still there?");
    await eventually(async () => assert.match((await client.view()).error, /halted/));
    model.will(["I am back."]);
    await stage.api(`resume?session=${stage.chat}`, {});
    await client.reload();
    await stage.ends(["Hello", "Hello to you.", "Still there?", "I am back."]);
  });

  scene("a turn that fails after an approval keeps its effect", async (stage, client, model) => {
    model.will([effect("refund")], REFUSAL);
    await client.send("Refund it");
    await stage.approve("refund");
    await stage.ends(["Refund it"], { ledger: ["refund"], outcome: "failed" });
    model.will(["It is refunded."]);
    await client.send("And?");
    await stage.ends(["Refund it", "And?", "It is refunded."], { ledger: ["refund"] });
  });
}
