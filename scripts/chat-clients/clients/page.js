// page.jsx in Chromium, used through what it shows.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

import { build } from "esbuild";
import { chromium } from "playwright-core";

import { eventually, withCallsSorted } from "../stage/index.js";
import { linesOf } from "./ai-sdk.js";

export function launchChromium() {
  const folders = process.env.PATH.split(delimiter);
  const places = ["chromium", "chromium-browser"].flatMap((name) => folders.map((folder) => join(folder, name)));
  const executablePath = places.find(existsSync);
  if (!executablePath) throw new Error("chromium is not on PATH");
  // Chromium will not run as root with its sandbox.
  return chromium.launch({ executablePath, chromiumSandbox: process.getuid?.() !== 0, args: ["--disable-quic"] });
}

export async function bundle() {
  const entryPoints = [join(import.meta.dirname, "../page.jsx")];
  const built = await build({ entryPoints, bundle: true, format: "esm", jsx: "automatic", minify: true, write: false });
  const html =
    '<!doctype html><meta charset="utf-8"><div id="root"></div><script type="module" src="/page.js"></script>';
  return {
    "/": { type: "text/html", body: html },
    "/page.js": { type: "text/javascript", body: built.outputFiles[0].text },
  };
}

export class PageClient {
  page;
  #errors = [];

  static async connect(browser, files, stage) {
    const client = new PageClient();
    stage.host.files = files;
    client.page = await browser.newPage();
    client.page.on("pageerror", (error) => client.#errors.push(error));
    await client.#load(() => client.page.goto(`${stage.url}/?chat=${stage.chat}`));
    return client;
  }

  async #load(navigate) {
    await Promise.all([this.page.waitForResponse("**/stream"), navigate()]);
  }

  reload() {
    return this.#load(() => this.page.reload());
  }

  close() {
    return this.page.close();
  }

  #press(name, within = this.page) {
    return within.getByRole("button", { name }).click();
  }

  async send(text, file) {
    if (file) await this.page.getByLabel("Files").setInputFiles(file);
    await this.page.getByLabel("Message").fill(text);
    await this.#press("Send");
  }

  edit(old, text) {
    this.page.once("dialog", (dialog) => dialog.accept(text));
    return this.#press("Edit", this.page.locator(".user", { hasText: old }));
  }

  regenerate() {
    return this.#press("Regenerate");
  }

  decide(input, approved) {
    return this.#press(approved ? "Approve" : "Deny", this.page.locator("section", { hasText: JSON.stringify(input) }));
  }

  stop() {
    return this.#press("Stop");
  }

  async view() {
    const { parts, isBusy, error } = await this.page.evaluate(() => {
      const partOf = (element) => {
        if (element.matches("p")) return { type: element.className, text: element.textContent };
        const [name, input, output] = [...element.children].map((child) => child.textContent);
        const read = (text) => (text ? JSON.parse(text) : undefined);
        return { type: `tool-${name}`, state: element.dataset.state, input: read(input), output: read(output) };
      };
      const elements = [...document.querySelectorAll("article > p, article > section")];
      return {
        parts: elements.map((element) => [element.parentElement.className, partOf(element)]),
        isBusy: document.querySelector("main").ariaBusy === "true",
        error: document.querySelector("[role=alert]")?.textContent,
      };
    });
    return { lines: parts.flatMap(([role, part]) => linesOf(role, part)), isBusy, error };
  }

  /** A reload changes nothing. */
  async checkHistory() {
    const look = () => this.view().then((view) => ({ ...view, lines: withCallsSorted(view.lines) }));
    const before = await look();
    await this.reload();
    await eventually(async () => assert.deepEqual(await look(), before));
    assert.deepEqual(this.#errors, []);
  }
}
