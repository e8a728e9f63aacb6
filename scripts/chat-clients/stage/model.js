// A Chat Completions server that gives scripted replies, in order.

import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

// A reply is a list of steps: strings of text, and the following.

export const thought = (text) => ({ thought: text });

/** Its arguments arrive in two fragments, with `pause` between them if that is given. */
export const call = (name, args, pause) => ({ name, args, pause });

/** Breaks the connection, which is worth a retry. */
export const OUTAGE = Symbol("outage");

/** In place of a reply: refuses the request, which fails the turn. */
export const REFUSAL = Symbol("refusal");

/** Holds a reply until it is opened. */
export function gate() {
  let open;
  return Object.assign(new Promise((resolve) => (open = resolve)), { open });
}

export class Model {
  server = createServer((request, response) => this.#answer(request, response));
  replies = [];
  requests = [];

  will(...replies) {
    this.replies.push(...replies);
  }

  /** The messages of the latest request, as one text. */
  get lastRead() {
    return JSON.stringify(this.requests.at(-1).messages);
  }

  async #answer(request, response) {
    if (!request.url.endsWith("/chat/completions")) return response.writeHead(404).end();
    this.requests.push(await json(request));
    const reply = this.replies.shift() ?? REFUSAL;
    if (reply === REFUSAL) return response.writeHead(400).end('{"error": {"message": "the mock refuses"}}');

    response.writeHead(200, { "content-type": "text/event-stream" });
    const send = (delta, finish_reason = null) => {
      const chunk = { choices: [{ index: 0, delta, finish_reason }] };
      return new Promise((sent) => response.write(`data: ${JSON.stringify(chunk)}\n\n`, sent));
    };
    let calls = 0;
    for (const step of reply) {
      if (step === OUTAGE) return response.destroy();
      if (step instanceof Promise) await step;
      else if (typeof step === "string") await send({ content: step });
      else if (step.thought) await send({ reasoning_content: step.thought });
      else {
        const [index, text] = [calls++, JSON.stringify(step.args)];
        const start = { name: step.name, arguments: text.slice(0, -3) };
        await send({ tool_calls: [{ index, id: randomUUID(), type: "function", function: start }] });
        await step.pause;
        await send({ tool_calls: [{ index, function: { arguments: text.slice(-3) } }] });
      }
    }
    await send({}, calls ? "tool_calls" : "stop");
    response.end("data: [DONE]\n\n");
  }
}
