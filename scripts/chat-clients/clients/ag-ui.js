// AG-UI's `HttpAgent`, used as a front end would.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";

import { HttpAgent } from "@ag-ui/client";

import { parsed, withCallsSorted } from "../stage/index.js";

export class AgUiClient {
  agent;
  /** What every run is given, such as `tools` and `context`. */
  parameters = {};
  /** The events of the latest run. */
  events = [];
  #stage;
  #answers = [];
  #running;

  static async connect(stage) {
    const client = new AgUiClient();
    client.#stage = stage;
    client.agent = client.newAgent();
    await client.run();
    return client;
  }

  newAgent() {
    return new HttpAgent({ url: `${this.#stage.url}/api/ag-ui`, threadId: this.#stage.chat });
  }

  /** A run whose connection breaks is repeated, under the same id. */
  async run(more) {
    const [agent, abortController, events] = [this.agent, new AbortController(), (this.events = [])];
    const parameters = { ...this.parameters, ...more, runId: randomUUID(), abortController };
    this.#running = abortController;
    while (!abortController.signal.aborted) {
      try {
        await agent.runAgent(parameters, { onEvent: ({ event }) => void events.push(event) });
        break;
      } catch (error) {
        // Anything else is a breach of the protocol, and fails the test.
        if (!(error instanceof TypeError || error.status === 502 || abortController.signal.aborted)) throw error;
        await sleep(100);
      }
    }
    if (this.#running === abortController) this.#running = undefined;
  }

  /** A run with no messages joins the thread. */
  reload() {
    this.close();
    this.agent = this.newAgent();
    this.run();
  }

  close() {
    this.#running?.abort();
  }

  send(text, file) {
    const source = file && { type: "data", value: file.buffer.toString("base64"), mimeType: file.mimeType };
    const content = file
      ? [
          { type: "text", text },
          { type: "image", source },
        ]
      : text;
    this.agent.addMessage({ id: randomUUID(), role: "user", content });
    this.#runPastInterrupts();
  }

  edit(old, content) {
    const { messages } = this.agent;
    const index = messages.findIndex((message) => message.content === old);
    this.agent.setMessages([...messages.slice(0, index), { ...messages[index], content }]);
    this.#runPastInterrupts();
  }

  regenerate() {
    const { messages } = this.agent;
    this.agent.setMessages(messages.slice(0, messages.findLastIndex(({ role }) => role === "user") + 1));
    this.#runPastInterrupts();
  }

  /** `HttpAgent` starts no run that leaves an interrupt open. */
  #runPastInterrupts() {
    this.run({ resume: this.agent.pendingInterrupts.map(({ id }) => ({ interruptId: id, status: "cancelled" })) });
  }

  decide(input, approved) {
    const isIt = ({ toolCallId }) => isDeepStrictEqual(parsed(this.#call(toolCallId).function.arguments), input);
    const { pendingInterrupts } = this.agent;
    this.#answers.push({ interruptId: pendingInterrupts.find(isIt).id, status: "resolved", payload: { approved } });
    if (this.#answers.length === pendingInterrupts.length) this.run({ resume: this.#answers.splice(0) });
  }

  #call(id) {
    return this.agent.messages.flatMap(({ toolCalls }) => toolCalls ?? []).find((call) => call.id === id);
  }

  stop() {
    return this.#stage.api(`stop?session=${this.#stage.chat}`, {});
  }

  view() {
    const { messages, pendingInterrupts } = this.agent;
    const isOpen = ({ id }) => !this.#running && !this.#answers.some(({ interruptId }) => interruptId === id);
    const lineOf = ({ id, function: { name: tool, arguments: text } }) => {
      const [input, result] = [parsed(text), messages.find(({ toolCallId }) => toolCallId === id)];
      if (result)
        return {
          tool,
          input,
          state: "finished",
          result: result.error === "denied" ? "denied" : parsed(result.content),
        };
      const isAsking = pendingInterrupts.filter(isOpen).some(({ toolCallId }) => toolCallId === id);
      return { tool, input, state: isAsking ? "asking" : "open" };
    };
    const lines = messages.flatMap(({ role, content, toolCalls = [] }) => {
      if (role === "user") return [{ user: content[0].text ?? content }];
      if (role === "reasoning" && content) return [{ thought: content }];
      return role === "assistant" ? [...(content ? [{ text: content }] : []), ...toolCalls.map(lineOf)] : [];
    });
    const last = this.events.at(-1);
    return { lines, isBusy: Boolean(this.#running), error: last?.type === "RUN_ERROR" ? last.message : undefined };
  }

  /** A client that joins the thread now gets the messages that this one has built. */
  async checkHistory() {
    const joined = this.newAgent();
    await joined.runAgent();
    assert.deepEqual(comparable(joined.messages), comparable(this.agent.messages));
  }
}

/** No event removes a reasoning message, so that of a dead attempt stays as an empty one. */
function comparable(messages) {
  const shown = messages.filter(({ role, content }) => role !== "reasoning" || content);
  const sorted = shown.map((message) => ({
    ...message,
    toolCalls: withCallsSorted(message.toolCalls ?? [], ({ id }) => id),
  }));
  return withCallsSorted(sorted, ({ toolCallId }) => toolCallId);
}
