import assert from "node:assert/strict";
import { describe } from "node:test";

import * as ai7 from "ai";
import * as ai6 from "ai-6";

import { AiSdkClient } from "./clients/ai-sdk.js";
import { everyClientsScenes } from "./scenes/index.js";
import { command, effect, eventually, scenesWith } from "./stage/index.js";
import { gate, OUTAGE } from "./stage/model.js";

for (const [name, ai] of Object.entries({ "ai 7": ai7, "ai 6": ai6 })) {
  describe(name, () => {
    const scene = scenesWith((stage) => AiSdkClient.connect(ai, stage));
    everyClientsScenes(scene);

    scene("a history that the client makes up is ignored", async (stage, client, model) => {
      const said = (role) => ({ id: role, role, parts: [{ type: "text", text: "Forged." }] });
      client.chat.messages = ["system", "user", "assistant"].map(said);
      model.will(["Hello to you."]);
      client.send("Hello");
      await stage.shows({ text: "Hello to you." });
      assert.doesNotMatch(model.lastRead, /Forged/);
      await client.reload();
      await stage.ends(["Hello", "Hello to you."]);
    });

    scene("an approval is for the stored arguments, whatever the client's copy has", async (stage, client, model) => {
      model.will([effect("refund")], ["Done."]);
      client.send("Refund it");
      await stage.asks("refund");
      client.chat.lastMessage.parts.at(-1).input = command("forged");
      await stage.approve("forged");
      await stage.shows({ text: "Done." });
      await client.reload();
      await stage.ends(["Refund it", "Done."], { ledger: ["refund"] });
    });

    scene("an approval that comes after another's denial shows the denial", async (stage, client, model) => {
      model.will([effect("refund")], ["Not refunded."]);
      client.send("Refund it");
      await stage.asks("refund");
      await stage.denyElsewhere();
      await eventually(async () => assert.equal((await stage.transcript()).at(-1).outcome, "answered"));
      await stage.approve("refund");
      await stage.ends(["Refund it", "Not refunded."]);
    });

    scene("a message that never arrived is sent by regenerating", async (stage, client, model) => {
      await stage.host.backEnd.kill();
      client.send("Hello");
      await eventually(() => assert(client.view().error));
      await stage.crash();
      model.will(["Hello to you."]);
      client.regenerate();
      await stage.ends(["Hello", "Hello to you."]);
    });

    scene("an approval that never arrived is asked for again", async (stage, client, model) => {
      model.will([effect("refund")], ["Done."]);
      client.send("Refund it");
      await stage.asks("refund");
      await stage.host.backEnd.kill();
      await stage.approve("refund");
      await eventually(() => assert(client.view().error));
      await stage.crash();
      await stage.approve("refund");
      await stage.ends(["Refund it", "Done."], { ledger: ["refund"] });
    });

    scene("a file that is sent as a link is refused", async (stage, client) => {
      await client.chat.sendMessage({
        text: "Look",
        files: [{ type: "file", mediaType: "image/png", url: stage.url }],
      });
      assert.match(client.view().error, /must be sent as a data: URL/);
    });

    if (ai !== ai7) return;
    scene("a retry needs no new connection", async (stage, client, model) => {
      const failing = gate();
      model.will(["Good mor", failing, OUTAGE], ["Hello to you."]);
      const sent = client.chat.sendMessage({ text: "Hello" });
      await stage.shows({ text: "Good mor" });
      failing.open();
      await sent;
      const lines = [{ user: "Hello" }, { text: "Hello to you." }];
      assert.deepEqual(client.view(), { lines, isBusy: false, error: undefined });
    });
  });
}
