// Calls that wait for a person: the session's own, and its children's.

import assert from "node:assert/strict";

import { command, delegation, effect, eventually, lookup } from "../stage/index.js";
import { gate, thought } from "../stage/model.js";

export function approvals(scene) {
  const orders = { before: [effect("refund"), lookup()], after: [lookup(), effect("refund")] };
  for (const [order, calls] of Object.entries(orders)) {
    for (const [decision, ledger] of Object.entries({ approve: ["refund"], deny: [] })) {
      scene(`a person can ${decision} an effect that comes ${order} a lookup`, async (stage, client, model) => {
        model.will([thought("Both at once."), "On it.", ...calls], ["Done."]);
        await client.send("Refund it");
        await stage.asks("refund");
        assert.deepEqual(stage.ledger, []);
        await stage[decision]("refund");
        await stage.ends(["Refund it", "On it.", "Done."], { ledger });
      });
    }
  }

  scene("two approvals in one reply are decided each by itself", async (stage, client, model) => {
    model.will([effect("refund"), lookup(), effect("coupon")], ["Done."]);
    await client.send("Refund it");
    await stage.asks("refund", "coupon");
    await client.decide(command("coupon"), true);
    await stage.deny("refund");
    await stage.ends(["Refund it", "Done."], { ledger: ["coupon"] });
  });

  scene("one approval follows another", async (stage, client, model) => {
    model.will(["First.", effect("refund")], ["Second.", effect("coupon")], ["Done."]);
    await client.send("Refund it");
    await stage.approve("refund");
    await stage.approve("coupon");
    await stage.ends(["Refund it", "First.", "Second.", "Done."], { ledger: ["refund", "coupon"] });
  });

  scene("a child's approvals are decided in its parent's chat", async (stage, client, model) => {
    model.will(["Asking.", delegation()], [effect("refund")], [effect("coupon")], ["Refunded."], ["The clerk did it."]);
    await client.send("Refund it");
    await stage.approve("refund");
    await stage.asks("coupon");
    await client.reload();
    await stage.deny("coupon");
    await stage.ends(["Refund it", "Asking.", "The clerk did it."], { ledger: ["refund"] });
  });

  scene("an approved call that is held behind a child's approval shows once", async (stage, client, model) => {
    const asking = gate();
    model.will([delegation(), effect("coupon")], [asking, effect("refund")], ["Refunded."], ["Both are done."]);
    await client.send("Refund it");
    await stage.approve("coupon");
    await eventually(async () => assert.deepEqual((await stage.api(`status?session=${stage.chat}`)).approvals, []));
    asking.open();
    await stage.approve("refund");
    await stage.ends(["Refund it", "Both are done."], { ledger: ["refund", "coupon"] });
  });

  scene("a child's approval that comes later waits beside its parent's", async (stage, client, model) => {
    const asking = gate();
    model.will([delegation(), effect("coupon")], [asking, effect("refund")], ["Refunded."], ["Both are done."]);
    await client.send("Refund it");
    await stage.asks("coupon");
    asking.open();
    await eventually(async () => assert.equal((await stage.api(`status?session=${stage.chat}`)).approvals.length, 2));
    await client.reload();
    await stage.asks("coupon", "refund");
    await client.decide(command("refund"), true);
    await stage.deny("coupon");
    await stage.ends(["Refund it", "Both are done."], { ledger: ["refund"] });
  });

  scene("two children that ask at different times are both answered", async (stage, client, model) => {
    const asking = gate();
    const children = [[effect("refund")], [asking, effect("coupon")], ["Sent."], ["Sent."]];
    model.will([delegation("clerk"), delegation("cashier")], ...children, ["Both are done."]);
    await client.send("Refund it");
    await stage.approve("refund");
    await eventually(() => assert.equal(model.requests.length, 4));
    asking.open();
    await stage.approve("coupon");
    await stage.ends(["Refund it", "Both are done."], { ledger: ["refund", "coupon"] });
  });

  scene("a reload shows what someone else has decided", async (stage, client, model) => {
    model.will([effect("refund")], ["Not refunded."]);
    await client.send("Refund it");
    await stage.asks("refund");
    await stage.denyElsewhere();
    await client.reload();
    await stage.ends(["Refund it", "Not refunded."]);
  });

  scene("a message that is typed while a child's approval waits closes it", async (stage, client, model) => {
    model.will([delegation()], [effect("refund")], ["As you wish."]);
    await client.send("Refund it");
    await stage.asks("refund");
    await client.send("Never mind");
    await stage.ends(["Refund it", "Never mind", "As you wish."]);
  });

  scene("a message that is typed while an approval waits closes it", async (stage, client, model) => {
    model.will(["On it.", effect("refund"), lookup()], ["As you wish."]);
    await client.send("Refund it");
    await stage.asks("refund");
    await client.send("Never mind");
    await stage.ends(["Refund it", "On it.", "Never mind", "As you wish."]);
  });
}
