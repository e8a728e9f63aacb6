// Regenerating and editing.

import assert from "node:assert/strict";

import { effect } from "../stage/index.js";
import { thought } from "../stage/model.js";

export function rewinding(scene) {
  scene("regenerating replaces the reply, each time", async (stage, client, model) => {
    model.will([thought("Red?"), "Red."]);
    await client.send("Name a colour");
    await stage.ends(["Name a colour", "Red."]);
    for (const colour of ["Green.", "Blue."]) {
      model.will([colour]);
      await client.regenerate();
      await stage.ends(["Name a colour", colour]);
      assert.doesNotMatch(model.lastRead, /Red\./);
    }
  });

  scene("regenerating after an effect asks again", async (stage, client, model) => {
    model.will([effect("refund")], ["Refunded."]);
    await client.send("Refund it");
    await stage.approve("refund");
    await stage.ends(["Refund it", "Refunded."], { ledger: ["refund"] });
    model.will([effect("refund")], ["It was refunded before."]);
    await client.regenerate();
    await stage.deny("refund");
    await stage.ends(["Refund it", "It was refunded before."], { ledger: ["refund"] });
  });

  scene("regenerating while an approval waits drops it", async (stage, client, model) => {
    model.will([effect("refund")], ["Better not."]);
    await client.send("Refund it");
    await stage.asks("refund");
    await client.regenerate();
    await stage.ends(["Refund it", "Better not."]);
  });

  scene("an edited message replaces all that followed it", async (stage, client, model) => {
    const said = [];
    for (const [question, answer] of [
      ["One?", "Uno."],
      ["Two?", "Dos."],
      ["Three?", "Tres."],
    ]) {
      model.will([answer]);
      await client.send(question);
      said.push(question, answer);
      await stage.ends(said);
    }
    model.will(["Cuatro."]);
    await client.edit("Two?", "Four?");
    await stage.ends(["One?", "Uno.", "Four?", "Cuatro."]);
    assert.doesNotMatch(model.lastRead, /Two\?|Dos|Tres/);
  });
}
