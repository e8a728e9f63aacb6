// Reloads, lost connections and `kill -9`.

import assert from "node:assert/strict";

import { effect, eventually, lookup } from "../stage/index.js";
import { gate, thought } from "../stage/model.js";

export function interruptions(scene) {
  const losses = {
    "a reload": (stage) => stage.client.reload(),
    "a lost connection": (stage) => stage.host.disconnect(),
  };
  for (const [loss, lose] of Object.entries(losses)) {
    scene(`after ${loss} a reply goes on from its start`, async (stage, client, model) => {
      const [lost, ending] = [gate(), gate()];
      model.will([effect("refund")], ["It is ", lost, "now ", ending, "refunded."]);
      await client.send("Refund it");
      await stage.approve("refund");
      await stage.shows({ text: "It is " });
      await lose(stage);
      lost.open();
      await stage.shows({ text: "It is now " });
      ending.open();
      await stage.ends(["Refund it", "It is now refunded."], { ledger: ["refund"] });
    });
  }

  scene("after a lost connection reasoning shows once", async (stage, client, model) => {
    const lost = gate();
    model.will([thought("Let me "), lost, thought("think."), gate()]);
    await client.send("Hello");
    await stage.shows({ thought: "Let me " });
    stage.host.disconnect();
    lost.open();
    await stage.shows({ user: "Hello" }, { thought: "Let me think." });
  });

  scene("a reply that ends while the connection is lost arrives whole", async (stage, client, model) => {
    const [lost, server] = [gate(), stage.host.backEnd];
    model.will([thought("Hm."), lost, "Hello to you."]);
    await client.send("Hello");
    await stage.shows({ thought: "Hm." });
    stage.moveTo({});
    stage.host.disconnect();
    lost.open();
    await eventually(async () => assert.equal((await stage.transcript(server)).at(-1).outcome, "answered"));
    stage.moveTo(server);
    await stage.ends(["Hello", "Hello to you."]);
  });

  scene("after kill -9 in a reply the new attempt takes the place of the dead one", async (stage, client, model) => {
    const ending = gate();
    model.will([effect("refund")], ["It was nev", gate()], ["It is ", ending, "refunded."]);
    await client.send("Refund it");
    await stage.approve("refund");
    await stage.shows({ text: "It was nev" });
    await stage.crash();
    await stage.shows({ text: "It is " });
    ending.open();
    await stage.ends(["Refund it", "It is refunded."], { ledger: ["refund"] });
  });

  scene("after kill -9 in the first reply nothing is left of it", async (stage, client, model) => {
    model.will([thought("Hm."), "Good mor", gate()], ["Hello to you."]);
    await client.send("Hello");
    await stage.shows({ text: "Good mor" });
    await stage.crash();
    await stage.ends(["Hello", "Hello to you."]);
  });

  scene("after kill -9 in an approved call its effect is not repeated", async (stage, client, model) => {
    // The command ends when the workspace is removed.
    const slow = "refund >> ledger; while test -e ledger; do sleep 0.1; done; echo done";
    model.will([effect(slow)], ["It may be refunded."]);
    await client.send("Refund it");
    await stage.approve(slow);
    await eventually(() => assert.deepEqual(stage.ledger, ["refund"]));
    await stage.crash();
    await stage.ends(["Refund it", "It may be refunded."], { ledger: ["refund"] });
  });

  scene("an approval outlasts kill -9, with and without a reload", async (stage, client, model) => {
    model.will(["On it.", effect("refund"), lookup()], [effect("coupon")], ["Done."]);
    await client.send("Refund it");
    await stage.asks("refund");
    await stage.crash();
    await stage.approve("refund");
    await stage.asks("coupon");
    await stage.crash();
    await client.reload();
    await stage.approve("coupon");
    await stage.ends(["Refund it", "On it.", "Done."], { ledger: ["refund", "coupon"] });
  });
}
