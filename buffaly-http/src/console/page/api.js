// Talking to the server.

/** The server sends something every 15 seconds, so a longer silence means a dead connection. */
const SILENCE_MS = 40_000;
const RETRY_MS = 1000;

/** Moves the token out of the address, where it could be seen or bookmarked. */
export function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  sessionStorage.setItem("token", token);
  history.replaceState(null, "", location.pathname);
}

async function request(route, query, options) {
  const headers = { authorization: `Bearer ${sessionStorage.getItem("token")}`, "content-type": "application/json" };
  const response = await fetch(`api/${route}?${new URLSearchParams(query)}`, { headers, ...options }).catch(() => {
    throw new Error("the server cannot be reached");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export const get = async (route, query = {}) => (await request(route, query)).json();

export const post = (route, query, body = {}) => request(route, query, { method: "POST", body: JSON.stringify(body) });

/**
 * Passes on a session's events until `signal` aborts. After any break it asks again from the first entry that it
 * lacks, so each arrives once. Streamed text is not stored, so `onBreak` warns that some may be missing.
 *
 * This is `fetch`, since an `EventSource` cannot send the token.
 */
export async function follow({ session, from, signal, onEntry, onDelta, onBreak }) {
  while (!signal.aborted) {
    const attempt = new AbortController();
    let watchdog;
    const heard = () => {
      clearTimeout(watchdog);
      watchdog = setTimeout(() => attempt.abort(), SILENCE_MS);
    };
    try {
      heard();
      const response = await request(
        "events",
        { session, from },
        { signal: AbortSignal.any([signal, attempt.signal]) },
      );
      for await (const line of lines(response.body)) {
        if (signal.aborted) return;
        heard();
        const { entry, delta } = line.startsWith("data:") ? JSON.parse(line.slice(5)) : {};
        if (delta) onDelta(delta);
        if (entry) {
          from = entry.seq + 1;
          onEntry(entry);
        }
      }
    } catch (error) {
      if (!signal.aborted) console.warn(error);
    } finally {
      clearTimeout(watchdog);
      attempt.abort();
    }
    if (!signal.aborted) onBreak();
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

/** A body's whole lines. One that is cut off is dropped. */
async function* lines(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", chunk; !(chunk = await reader.read()).done;) {
    const parts = (rest + chunk.value).split("\n");
    rest = parts.pop();
    yield* parts;
  }
}
