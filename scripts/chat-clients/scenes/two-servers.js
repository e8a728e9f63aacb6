// Two processes on one PostgreSQL store.

import { delegation, effect, lookup } from "../stage/index.js";
import { gate } from "../stage/model.js";

export function twoServers(scene) {
  scene("a reply that runs in one process streams from another", async (stage, client, model) => {
    const [moved, back, ending] = [gate(), gate(), gate()];
    model.will(["One, ", moved, "two, ", back, "three, ", ending, "four."]);
    await client.send("Count");
    await stage.shows({ text: "One, " });
    // It starts only now, so the first has the turn.
    const [first, second] = [stage.host.backEnd, await stage.startServer()];
    stage.moveTo(second);
    await client.reload();
    await stage.shows({ text: "One, " });
    moved.open();
    await stage.shows({ text: "One, two, " });
    stage.moveTo(first);
    stage.host.disconnect();
    back.open();
    await stage.shows({ text: "One, two, three, " });
    stage.moveTo(second);
    stage.host.disconnect();
    ending.open();
    await stage.ends(["Count", "One, two, three, four."]);
  });

  scene("an approval that one process asks for is given to another", async (stage, client, model) => {
    model.will([lookup(), effect("refund")], [delegation()], [effect("coupon")], ["Sent."], ["Done."]);
    const [first, second] = [stage.host.backEnd, await stage.startServer()];
    await client.send("Refund it");
    await stage.asks("refund");
    stage.moveTo(second);
    await stage.approve("refund");
    await stage.asks("coupon");
    stage.moveTo(first);
    await stage.approve("coupon");
    await stage.ends(["Refund it", "Done."], { ledger: ["refund", "coupon"] });
  });

  scene("when the process with the turn dies, the one with the client takes over", async (stage, client, model) => {
    const ending = gate();
    model.will([effect("refund")], ["It was nev", gate()], ["It is ", ending, "refunded."]);
    await client.send("Refund it");
    await stage.approve("refund");
    await stage.shows({ text: "It was nev" });
    const first = stage.host.backEnd;
    stage.moveTo(await stage.startServer());
    await client.reload();
    await stage.shows({ text: "It was nev" });
    await first.kill();
    await stage.shows({ text: "It is " });
    ending.open();
    await stage.ends(["Refund it", "It is refunded."], { ledger: ["refund"] });
  });
}
