// One process of `buffaly serve`.

import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";

const TARGET = process.env.CARGO_TARGET_DIR ?? join(import.meta.dirname, "../../../target");
const BINARY = resolve(process.env.BUFFALY_BINARY ?? join(TARGET, "debug/buffaly"));

export class Server {
  token = randomUUID();
  origin;
  log = "";
  #process;

  /** `env` has its only variables, so no model or key of the user's reaches it. */
  async start(workspace, env) {
    if (!existsSync(BINARY)) throw new Error(`${BINARY} is missing; run: cargo build -p buffaly-cli`);
    const options = { cwd: workspace, env: { ...env, BUFFALY_TOKEN: this.token }, stdio: ["ignore", "pipe", "pipe"] };
    this.#process = spawn(BINARY, ["serve", "--address", "127.0.0.1:0"], options);
    this.#process.stderr.on("data", (text) => (this.log += text));
    for await (const line of createInterface(this.#process.stdout)) {
      if (!line.startsWith("Open ")) continue;
      this.origin = new URL(line.slice("Open ".length)).origin;
      this.#process.stdout.resume();
      return this;
    }
    throw new Error(`the server ended before it printed its link:\n${this.log}`);
  }

  async kill() {
    // Another program may get its port.
    this.origin = undefined;
    if (this.#process?.kill("SIGKILL")) await once(this.#process, "exit");
  }
}
