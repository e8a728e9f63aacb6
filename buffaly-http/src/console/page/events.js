// One session's stream of events. This uses `fetch`, since an `EventSource` cannot send the token.

import { ApiError, request } from "./api.js";

/** @import {Delta, Entry, Markdown} from "./types.js" */

/** The server sends something every 15 seconds, so a longer silence means a dead connection. */
const SILENCE_MS = 40_000;
const RETRY_MS = 1000;

/**
 * @typedef {object} Listener
 * @property {() => void} onOpen
 * @property {(entry: Entry, markdown?: Markdown[]) => void} onEntry
 * @property {(delta: Delta) => void} onDelta
 * @property {(call: string, output: string) => void} onOutput
 * @property {(refusal?: ApiError) => void} onBreak Has the error, if the connection could not be made.
 */

/**
 * Passes on a session's events until `signal` aborts. After any break it asks again from the first entry that it
 * lacks, so each arrives once.
 *
 * A hidden tab gives up its connection. A browser allows six to an HTTP/1.1 server, so a seventh tab would never load.
 *
 * @param {string} session
 * @param {number} from
 * @param {AbortSignal} signal
 * @param {Listener} listener
 */
export async function follow(session, from, signal, listener) {
  while (!signal.aborted) {
    if (document.hidden) {
      await pause(signal);
      continue;
    }
    let refusal;
    try {
      for await (const data of connect({ session, from: String(from) }, signal, listener.onOpen)) {
        if (signal.aborted) return;
        if (data.delta) listener.onDelta(data);
        if (data.output) listener.onOutput(data.call, data.output);
        if (data.entry) {
          from = data.entry.seq + 1;
          listener.onEntry(data.entry, data.markdown);
        }
      }
    } catch (error) {
      if (error instanceof ApiError) refusal = error;
      else if (!signal.aborted && !document.hidden) console.warn(error);
    }
    if (signal.aborted) return;
    listener.onBreak(document.hidden ? undefined : refusal);
    await pause(signal);
  }
}

/**
 * The events of one connection, which ends when it falls silent or the tab is hidden.
 * @param {Record<string, string>} query
 * @param {AbortSignal} leave
 * @param {() => void} onOpen
 */
async function* connect(query, leave, onOpen) {
  const connection = new AbortController();
  const close = () => connection.abort();
  const signal = AbortSignal.any([leave, connection.signal]);
  document.addEventListener("visibilitychange", close, { signal });
  let watchdog = setTimeout(close, SILENCE_MS);
  try {
    const { body } = await request("events", query, { signal });
    if (!body || signal.aborted) return;
    onOpen();
    for await (const line of lines(body)) {
      clearTimeout(watchdog);
      watchdog = setTimeout(close, SILENCE_MS);
      if (line.startsWith("data:")) yield JSON.parse(line.slice("data:".length));
    }
  } finally {
    clearTimeout(watchdog);
    close();
  }
}

/**
 * A body's whole lines. One that is cut off is dropped.
 * @param {ReadableStream<Uint8Array<ArrayBuffer>>} body
 */
async function* lines(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", chunk; !(chunk = await reader.read()).done;) {
    const parts = (rest + chunk.value).split("\n");
    rest = parts.pop() ?? "";
    yield* parts;
  }
}

/**
 * Waits before the next connection, but only until the tab is shown or hidden.
 * @param {AbortSignal} signal
 */
async function pause(signal) {
  const over = new AbortController();
  await new Promise((resolve) => {
    setTimeout(resolve, RETRY_MS);
    document.addEventListener("visibilitychange", resolve, { signal: AbortSignal.any([signal, over.signal]) });
  });
  over.abort();
}
