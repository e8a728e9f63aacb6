// A web console on its scripted model, and a Chromium to open it in.

import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";

import { chromium } from "playwright-core";

const TARGET = process.env.CARGO_TARGET_DIR ?? join(import.meta.dirname, "../../target");
const BINARY = process.env.CONSOLE_BINARY ?? join(TARGET, "debug/web-console");

export function launchChromium() {
  const folders = process.env.PATH.split(delimiter);
  const places = ["chromium", "chromium-browser"].flatMap((name) => folders.map((folder) => join(folder, name)));
  const executablePath = places.find(existsSync);
  if (!executablePath) throw new Error("chromium is not on PATH");
  // Chromium will not run as root with its sandbox.
  return chromium.launch({ executablePath, chromiumSandbox: process.getuid?.() !== 0, args: ["--disable-quic"] });
}

export class Console {
  /** These are its only variables, so no model or key of the user's reaches it. */
  #env = {
    CONSOLE_ADDRESS: "127.0.0.1:0",
    CONSOLE_DATA: mkdtempSync(join(tmpdir(), "web-console-")),
    CONSOLE_TOKEN: randomUUID(),
  };
  #process;
  link;

  /** Starts it, or starts it again at the same address. */
  async start() {
    if (!existsSync(BINARY)) throw new Error(`${BINARY} is missing; run: cargo build -p examples --bin web-console`);
    this.#process = spawn(BINARY, { env: this.#env, stdio: ["ignore", "pipe", "inherit"] });
    for await (const line of createInterface(this.#process.stdout)) {
      if (!line.startsWith("Open ")) continue;
      this.link = line.slice("Open ".length);
      this.#env.CONSOLE_ADDRESS = new URL(this.link).host;
      return this;
    }
    throw new Error("the console ended before it printed its link");
  }

  /** Calls the API as another client would: a POST if there is a body. */
  async api(route, body) {
    const response = await fetch(new URL(`api/${route}`, this.link), {
      headers: { authorization: `Bearer ${this.#env.CONSOLE_TOKEN}`, "content-type": "application/json" },
      ...(body && { method: "POST", body: JSON.stringify(body) }),
    });
    const text = await response.text();
    if (!response.ok) throw new Error(`${route}: ${response.status} ${text}`);
    return text && JSON.parse(text);
  }

  /** Gives its exit code. */
  async signal(name) {
    if (this.#process.kill(name)) await once(this.#process, "exit");
    return this.#process.exitCode;
  }

  async remove() {
    await this.signal("SIGKILL");
    rmSync(this.#env.CONSOLE_DATA, { recursive: true });
  }
}
