// The chat class of the `ai` package, with the options of page.jsx.

import assert from "node:assert/strict";
import { isDeepStrictEqual } from "node:util";

import { parsed, withCallsSorted } from "../stage/index.js";

/** What a framework's binding gives the chat class. */
class State {
  status = "ready";
  error;
  snapshot = structuredClone.bind(globalThis);
  pushMessage = (message) => (this.messages = [...this.messages, structuredClone(message)]);
  popMessage = () => (this.messages = this.messages.slice(0, -1));
  replaceMessage = (index, message) => (this.messages = this.messages.with(index, structuredClone(message)));

  constructor(messages) {
    this.messages = messages;
  }
}

export class AiSdkClient {
  chat;
  #ai;
  #stage;
  #timer;

  /** `ai` is the package, in one version or another. */
  static async connect(ai, stage) {
    const client = new AiSdkClient();
    [client.#ai, client.#stage] = [ai, stage];
    await client.reload();
    return client;
  }

  async reload() {
    await this.close();
    const chat = new this.#ai.AbstractChat({
      id: this.#stage.chat,
      state: new State(await this.history()),
      transport: new this.#ai.DefaultChatTransport({ api: `${this.#stage.url}/api/ai-sdk` }),
      sendAutomaticallyWhen: this.#ai.lastAssistantMessageIsCompleteWithApprovalResponses,
      onError: () => {
        const { role, parts } = chat.lastMessage ?? {};
        if (role !== "assistant" || parts.at(-1)?.type === "data-failed") return;
        this.#timer = setTimeout(() => chat.status === "error" && chat.resumeStream(), 100);
      },
      onData: ({ type, data }) => {
        if (type === "data-corrected") chat.messages = chat.messages.map((old) => (old.id === data.id ? data : old));
      },
    });
    this.chat = chat;
    const resumed = chat.resumeStream();
    if (chat.messages.length === 0) await resumed;
  }

  async close() {
    clearTimeout(this.#timer);
    await this.chat?.stop();
  }

  async history() {
    return (await this.#stage.api(`ai-sdk/${this.#stage.chat}/messages`)).messages;
  }

  send(text, file) {
    const url = file && `data:${file.mimeType};base64,${file.buffer.toString("base64")}`;
    this.chat.sendMessage({
      text,
      files: file && [{ type: "file", mediaType: file.mimeType, filename: file.name, url }],
    });
  }

  edit(old, text) {
    this.chat.sendMessage({ text, messageId: this.chat.messages.find(({ parts }) => parts.at(-1)?.text === old).id });
  }

  regenerate() {
    this.chat.regenerate();
  }

  decide(input, approved) {
    const isIt = (part) => part.state === "approval-requested" && isDeepStrictEqual(part.input, input);
    const { id } = this.chat.messages.flatMap(({ parts }) => parts).find(isIt).approval;
    return this.chat.addToolApprovalResponse({ id, approved });
  }

  stop() {
    return this.#stage.api(`stop?session=${this.#stage.chat}`, {});
  }

  view() {
    const { messages, status, error } = this.chat;
    const lines = messages.flatMap(({ role, parts }) => parts.flatMap((part) => linesOf(role, part)));
    return { lines, isBusy: status === "submitted" || status === "streaming", error: error?.message };
  }

  /** The stored messages are valid, and are those that the chat has built. It has nothing more to send. */
  async checkHistory() {
    const messages = await this.history();
    await this.#ai.validateUIMessages({ messages });
    assert.deepEqual(comparable(messages), comparable(this.chat.messages));
    const denied = this.chat.messages.flatMap(({ parts }) => parts).filter(({ state }) => state === "output-denied");
    assert(denied.every(({ approval }) => approval));
    assert(!this.#ai.lastAssistantMessageIsCompleteWithApprovalResponses(this.chat));
  }
}

export function linesOf(role, { type, text, input, state, output, errorText }) {
  if (type === "text") return [role === "user" ? { user: text } : { text }];
  if (type === "reasoning") return [{ thought: text }];
  if (!type.startsWith("tool-")) return [];
  const tool = type.slice("tool-".length);
  if (!state.startsWith("output-")) return [{ tool, input, state: state === "approval-requested" ? "asking" : "open" }];
  const result = state === "output-denied" ? "denied" : (output ?? errorText);
  return [{ tool, input, state: "finished", result: typeof result === "string" ? parsed(result) : result }];
}

/** Only a client that saw a call wait has its approval, and the steps that were added for that. */
function comparable(messages) {
  const isKept = (part) => !["step-start", "data-decided"].includes(part.type);
  const partsOf = ({ parts }) => withCallsSorted(parts.filter(isKept), (part) => part.toolCallId);
  const kept = messages.map((message) => ({ ...message, parts: partsOf(message) }));
  return JSON.parse(JSON.stringify(kept, (key, value) => (key === "approval" ? undefined : value)));
}
