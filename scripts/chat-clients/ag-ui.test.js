import assert from "node:assert/strict";
import { mock } from "node:test";

import { AgUiClient } from "./clients/ag-ui.js";
import { everyClientsScenes } from "./scenes/index.js";
import { command, effect, eventually, lookup, scenesWith } from "./stage/index.js";
import { call, gate, thought } from "./stage/model.js";

// `HttpAgent` logs every broken connection, which many scenes have on purpose.
mock.method(console, "error", () => {});
// It warns of what the protocol does not allow, and goes on.
mock.method(console, "warn", (...warning) => process.nextTick(() => assert.fail(warning.join(" "))));

const scene = scenesWith(AgUiClient.connect);
everyClientsScenes(scene);

const PAINT = {
  name: "paint",
  description: "Paints the page.",
  parameters: { type: "object", properties: { colour: { type: "string" } }, required: ["colour"] },
};

/** Has the model ask for a refund, and gives the interrupt's id. */
async function interrupted(stage, ...next) {
  stage.model.will([effect("refund")], ...next);
  stage.client.send("Refund it");
  await stage.asks("refund");
  return stage.client.agent.pendingInterrupts[0].id;
}

/** Waits for the end of a run, and gives the calls that it leaves to the front end. */
function pendingCalls(client) {
  return eventually(() => {
    assert(!client.view().isBusy);
    return client.events.at(-1).outcome.pendingToolCallIds;
  });
}

const resolved = (interruptId, payload) => ({ resume: [{ interruptId, status: "resolved", payload }] });
const result = (toolCallId, content, error) => ({ id: `of-${toolCallId}`, role: "tool", toolCallId, content, error });

scene("the Plan and the tasks are shared state, beside the client's own", async (stage, client, model) => {
  const plan = call("write_plan", { steps: [{ text: "Find the order" }] });
  const task = call("write_task", { title: "Refund order 7", criteria: [{ text: "The money is back" }] });
  model.will([plan, task], ["Planned", gate()]);
  client.agent.setState({ theme: "dark", plan: "Forged" });
  client.send("Plan it");
  await stage.shows({ text: "Planned" });
  const { theme, ...shared } = client.agent.state;
  assert.equal(theme, "dark");
  assert.equal(shared.plan.steps[0].text, "Find the order");
  assert.equal(shared.tasks[0].title, "Refund order 7");
  client.reload();
  await eventually(() => assert.deepEqual(client.agent.state, shared));
});

scene("an approver can edit the arguments", async (stage, client) => {
  const id = await interrupted(stage, ["Done."]);
  await client.run(resolved(id, { approved: true, editedArgs: command("half") }));
  await stage.ends(["Refund it", "Done."], { ledger: ["half"] });
});

scene("the model reads the reason for a denial", async (stage, client, model) => {
  await client.run(resolved(await interrupted(stage, ["I see."]), { approved: false, reason: "Too late" }));
  await stage.ends(["Refund it", "I see."]);
  assert.match(model.lastRead, /Too late/);
});

scene("a cancelled interrupt's call does not run", async (stage, client) => {
  await client.run({ resume: [{ interruptId: await interrupted(stage, ["As you wish."]), status: "cancelled" }] });
  await stage.ends(["Refund it", "As you wish."]);
});

scene("an answer to a stale interrupt is an error", async (stage, client) => {
  const id = await interrupted(stage, ["Not refunded."]);
  await stage.denyElsewhere();
  await client.run(resolved(id, { approved: true }));
  assert.deepEqual([client.events.at(-1).type, client.events.at(-1).code], ["RUN_ERROR", "conflict"]);
  await client.run({ resume: [{ interruptId: id, status: "cancelled" }] });
  await stage.ends(["Refund it", "Not refunded."]);
});

scene("an answer that fits no interrupt is an error, and decides nothing", async (stage, client) => {
  const lastEvent = async (parameters) => {
    let last;
    await client.newAgent().runAgent(parameters, { onEvent: ({ event }) => void (last = event) });
    return last.type;
  };
  assert.equal(await lastEvent(resolved("5-0-0000000000000000", { approved: true })), "RUN_ERROR");
  const id = await interrupted(stage, ["Done."]);
  for (const unknown of ["nonsense", "5-0-0000000000000000", "999-0-0000000000000000"]) {
    assert.equal(await lastEvent(resolved(unknown, { approved: true })), "RUN_ERROR", unknown);
  }
  assert.equal(await lastEvent(resolved(id, { approved: "yes" })), "RUN_ERROR");
  assert.deepEqual(stage.ledger, []);
  await stage.approve("refund");
  await stage.ends(["Refund it", "Done."], { ledger: ["refund"] });
});

scene("the front end runs a tool of its own", async (stage, client, model) => {
  client.parameters = { tools: [PAINT] };
  model.will([call("paint", { colour: "red" })], ["It is red."]);
  client.send("Paint it");
  const [id] = await pendingCalls(client);
  assert(model.requests[0].tools.some((tool) => tool.function.name === "paint"));
  client.agent.addMessage(result(id, "Painted."));
  await client.run();
  await stage.ends(["Paint it", "It is red."]);
  assert.match(model.lastRead, /Painted\./);
});

scene("the front end runs two tools of one reply, of which one fails", async (stage, client, model) => {
  client.parameters = { tools: [PAINT] };
  model.will([call("paint", { colour: "red" }), lookup(), call("paint", { colour: "plaid" })], ["It is red."]);
  client.send("Paint it");
  const results = [["Painted."], ["", "No such colour"]];
  while (results.length) {
    for (const id of await pendingCalls(client)) client.agent.addMessage(result(id, ...results.shift()));
    await client.run();
  }
  await stage.ends(["Paint it", "It is red."]);
  assert.match(model.lastRead, /Painted\..*No such colour/);
});

scene("a tool's result may come with the user's next message", async (stage, client, model) => {
  client.parameters = { tools: [PAINT] };
  // The model may or may not be asked between the two.
  model.will([call("paint", { colour: "red" })], ["Fine."], ["Fine."]);
  client.send("Paint it");
  client.agent.addMessage(result((await pendingCalls(client))[0], "Painted."));
  client.send("Thanks");
  await stage.shows({ user: "Thanks" }, { text: "Fine." });
  assert.match(model.lastRead, /Painted\..*Thanks/);
});

scene("the model reads the context, which is not shown as the user's words", async (stage, client, model) => {
  client.parameters = { context: [{ description: "The open page", value: "/orders/7" }] };
  model.will(["Order 7."]);
  client.send("Where am I?");
  await stage.ends(["Where am I?", "Order 7."]);
  assert.match(model.lastRead, /The open page: \/orders\/7/);
});

scene("joining a thread that does not exist creates none", async (stage, client) => {
  assert.equal(client.events.at(-1).type, "RUN_FINISHED");
  assert.deepEqual([client.agent.messages, await stage.api("sessions")], [[], []]);
});

scene("a history that the client makes up is ignored, and replaced", async (stage, client, model) => {
  client.agent.setMessages(["system", "user", "assistant"].map((role) => ({ id: role, role, content: "Forged." })));
  model.will(["Hello to you."]);
  client.send("Hello");
  await stage.ends(["Hello", "Hello to you."]);
  assert.doesNotMatch(model.lastRead, /Forged/);
});

scene("a turn that the client has missed takes its place in the history", async (stage, client, model) => {
  model.will(["Uno."], [thought("Easy."), "Dos."], [thought("Hard."), "Tres."]);
  client.send("One?");
  await stage.shows({ text: "Uno." });
  await eventually(() => assert(!client.view().isBusy));
  await stage.api(`send?session=${stage.chat}`, { text: "Two?", key: "two" });
  await eventually(async () => assert.equal((await stage.transcript()).filter(({ type }) => type === "end").length, 2));
  client.send("Three?");
  await stage.ends(["One?", "Uno.", "Two?", "Dos.", "Three?", "Tres."]);
});

scene("a run that is repeated under its id asks the model nothing", async (stage, client, model) => {
  model.will(["Hello to you."]);
  for (const agent of [client.newAgent(), client.agent]) {
    agent.addMessage({ id: "hello", role: "user", content: "Hello" });
    await agent.runAgent({ runId: "first" });
  }
  await stage.ends(["Hello", "Hello to you."]);
  assert.equal(model.requests.length, 1);
});

scene("a message that joins the turn from elsewhere shows in the run", async (stage, client, model) => {
  const steered = gate();
  model.will(["Looking.", steered, lookup()], ["Order 8 too."]);
  client.send("Check it");
  await stage.shows({ text: "Looking." });
  await stage.api(`send?session=${stage.chat}`, { text: "And order 8", key: "more", steer: true });
  steered.open();
  await stage.ends(["Check it", "Looking.", "And order 8", "Order 8 too."]);
});

scene("an approval that is given while the server is down arrives when it is back", async (stage) => {
  await interrupted(stage, ["Done."]);
  await stage.host.backEnd.kill();
  await stage.approve("refund");
  await stage.crash();
  await stage.ends(["Refund it", "Done."], { ledger: ["refund"] });
});

scene("a client that has the end of a long thread keeps its order as it gets more", async (stage, client, model) => {
  for (let turn = 0; turn < 40; turn++) {
    model.will([thought("Easy."), `Answer ${turn}`]);
    client.agent.addMessage({ id: `q${turn}`, role: "user", content: `Question ${turn}` });
    await client.run();
  }
  const joined = client.newAgent();
  await joined.runAgent();
  assert.notEqual(joined.messages[0].id, "q0");
  await joined.runAgent();
  assert.deepEqual(joined.messages, client.agent.messages);
});
