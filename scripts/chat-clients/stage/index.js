// All that one scene needs: a model, servers, a workspace with a ledger of effects, and a client.
//
// A client's `view()` gives `{lines, isBusy, error}`. A line is `{user}`, `{thought}`, `{text}` or
// `{tool, input, state, result}`, whose state is `open`, `asking` or `finished`.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { Host } from "./host.js";
import { call, Model } from "./model.js";
import { Server } from "./server.js";

const POSTGRES = process.env.BUFFALY_TEST_POSTGRES;
const PATIENCE = 20_000;

export const lookup = (pause) => call("read_file", { path: "order.txt" }, pause);
export const command = (name) => ({ command: `echo ${name} >> ledger` });
export const delegation = (name = "clerk") => call("delegate", { name, task: "Refund order 7." });
/** It needs approval. */
export const effect = (name) => call("run_command", command(name));

/** Gives `scene(name, play)` and `scene.onPostgres(name, play)`, which are tests with the client that `connect` gives. */
export function scenesWith(connect) {
  const define = (name, options, store, play) =>
    test(name, { timeout: 6 * PATIENCE, ...options }, async (context) => {
      const stage = new Stage();
      try {
        await stage.open(store, connect);
        await play(stage, stage.client, stage.model);
      } catch (error) {
        stage.servers.forEach((server) => context.diagnostic(server.log));
        throw error;
      } finally {
        await stage.close();
      }
    });
  const onPostgres = (name, play) => {
    const store = POSTGRES && new URL(POSTGRES);
    if (store) store.searchParams.set("schema", `chat_${randomUUID().slice(0, 8)}`);
    const variables = { BUFFALY_STORE: store?.href, BUFFALY_LEASE_SECONDS: "2" };
    define(name, { skip: !store && "BUFFALY_TEST_POSTGRES is not set" }, variables, play);
  };
  return Object.assign((name, play) => define(name, {}, {}, play), { onPostgres });
}

/** Repeats `check` until it no longer throws, and gives its value. */
export async function eventually(check) {
  for (const deadline = Date.now() + PATIENCE; ; await sleep(20)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

/** Whether the AI SDK gives a result as text or as JSON, it is compared as JSON where it can be. */
export function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** A client is shown a call only once it starts or asks, so calls that stand together may come in any order. */
export function withCallsSorted(list, keyOf = (line) => line.tool && JSON.stringify([line.tool, line.input])) {
  const groups = [];
  for (const element of list) {
    if (keyOf(element) && groups.length && keyOf(groups.at(-1)[0])) groups.at(-1).push(element);
    else groups.push([element]);
  }
  return groups.flatMap((group) => group.sort((a, b) => keyOf(a).localeCompare(keyOf(b))));
}

async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

class Stage {
  chat = "chat";
  model = new Model();
  host = new Host();
  servers = [];
  url;
  client;
  #folder = mkdtempSync(join(tmpdir(), "chat-clients-"));
  #workspace = join(this.#folder, "workspace");
  #env;

  async open(store, connect) {
    mkdirSync(this.#workspace);
    writeFileSync(join(this.#workspace, "order.txt"), "Order 7 was paid twice.");
    writeFileSync(join(this.#workspace, "ledger"), "");
    this.#env = {
      PATH: process.env.PATH,
      HOME: this.#folder,
      XDG_DATA_HOME: join(this.#folder, "data"),
      BUFFALY_MODEL: "openai-chat:mock",
      BUFFALY_BASE_URL: `${await listen(this.model.server)}/v1`,
      BUFFALY_CONTEXT_TOKENS: "200000",
      BUFFALY_SEARCH: "keyword",
      ...store,
    };
    this.url = await listen(this.host.server);
    this.moveTo(await this.startServer());
    this.client = await connect(this);
  }

  async close() {
    await this.client?.close();
    await Promise.all(this.servers.map((server) => server.kill()));
    for (const { server } of [this.host, this.model]) server.close().closeAllConnections();
    rmSync(this.#folder, { recursive: true });
  }

  startServer() {
    this.servers.push(new Server());
    return this.servers.at(-1).start(this.#workspace, this.#env);
  }

  /** Later requests go to this server. */
  moveTo(server) {
    this.host.backEnd = server;
  }

  /** `kill -9`, and a new process. */
  async crash() {
    await this.host.backEnd.kill();
    this.moveTo(await this.startServer());
  }

  /** Calls the API as another client would: a POST if there is a body. */
  async api(route, body, { origin, token } = this.host.backEnd) {
    const response = await fetch(`${origin}/api/${route}`, {
      headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
      ...(body && { method: "POST", body: JSON.stringify(body) }),
    });
    const text = await response.text();
    if (!response.ok) throw new Error(`${route}: ${response.status} ${text}`);
    return parsed(text);
  }

  get ledger() {
    return readFileSync(join(this.#workspace, "ledger"), "utf8").split("\n").filter(Boolean);
  }

  /** Oldest first. */
  async transcript(server) {
    return (await this.api(`transcript?session=${this.chat}`, undefined, server)).items.reverse();
  }

  /** Waits until the client's lines end with these. */
  shows(...last) {
    return eventually(async () => assert.deepEqual((await this.client.view()).lines.slice(-last.length), last));
  }

  /** Waits until the client is at rest, and asks for approval of just these effects. */
  asks(...names) {
    return eventually(async () => {
      const { lines, isBusy, error } = await this.client.view();
      const asking = lines.filter((line) => line.state === "asking").map((line) => line.input);
      const expected = { asking: names.map(command), isBusy: false, error: undefined };
      assert.deepEqual({ asking, isBusy, error }, expected, JSON.stringify({ lines, isBusy, error }, null, 1));
    });
  }

  async approve(name) {
    await this.asks(name);
    await this.client.decide(command(name), true);
  }

  async deny(name) {
    await this.asks(name);
    await this.client.decide(command(name), false);
  }

  /** Denies the call that waits, without the client's knowledge. */
  async denyElsewhere() {
    const { approvals } = await this.api(`status?session=${this.chat}`);
    await this.api(`decide?session=${this.chat}`, { call: approvals[0].id, approved: false });
  }

  /**
   * Waits for the end of the turn, and until the client is at rest with exactly what is stored. `said` is the text of
   * all messages and replies, and `ledger` has all effects.
   */
  async ends(said, { ledger = [], outcome = "answered" } = {}) {
    await eventually(async () => {
      const items = await this.transcript();
      const lines = items.flatMap(linesOf);
      assert.deepEqual(
        lines.flatMap((line) => line.user ?? line.text ?? []),
        said,
      );
      assert.equal(items.at(-1).outcome, outcome);
      const view = await this.client.view();
      const stored = { lines: withCallsSorted(lines), isBusy: false, error: items.at(-1).failure?.message };
      assert.deepEqual({ ...view, lines: withCallsSorted(view.lines) }, stored);
    });
    await this.client.checkHistory();
    assert.deepEqual(this.ledger, ledger);
    assert.deepEqual(this.model.replies, [], "the model was asked too seldom");
  }
}

function linesOf({ type, origin, text, reasoning, tool, arguments: input, state, status, result }) {
  if (type === "message" && origin === "user") return [{ user: text }];
  if (type === "reply") return [reasoning && { thought: reasoning }, text && { text }].filter(Boolean);
  if (type === "call") return [{ tool, input, state, result: status === "denied" ? "denied" : parsed(result) }];
  return [];
}
