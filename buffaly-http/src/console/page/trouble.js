// The banner that says what is wrong. Each cause has its own end, so that no message outlives its truth.

import { asApiError, post } from "./api.js";
import { $, fill, onPress } from "./dom.js";

/** @import {ApiError} from "./api.js" */

/** How long an action's failure stays readable when the server answers again at once. */
const READING_MS = 5000;

/** @type {{text: string, error: ApiError, at: number} | undefined} */
let action;
let [loading, streaming] = ["", ""];

function show() {
  const text = action?.text || loading || streaming;
  fill($("trouble"), text);
  $("banner").classList.toggle("shown", Boolean(text));
  $("dismiss").hidden = !action;
}

/** @param {ApiError} [error] Missing if the page's state was loaded. */
export function reportLoad(error) {
  const isBack = !error && loading !== "";
  const isRead = !error && action && performance.now() - action.at > READING_MS;
  if (action?.error.isOutage && (isBack || isRead)) action = undefined;
  if (isBack) streaming = "";
  const next = error?.status === 401 ? "" : " Trying again.";
  loading = error ? `Cannot update the page: ${error.message}.${next}` : "";
  show();
}

/** @param {ApiError} [error] Missing if the stream of events is open. */
export function reportStream(error) {
  streaming = error ? `Cannot follow the timeline: ${error.message}. Trying again.` : "";
  show();
}

/** Forgets what was about the session that is being left. */
export function clearTrouble() {
  [action, loading, streaming] = [undefined, "", ""];
  show();
}

/**
 * Asks the server for a change, and says whether it was made.
 * @param {string} what Such as "stop Checkout". It names the session, since the answer may come after the reader left.
 * @param {Parameters<typeof post>} request
 */
export async function attempt(what, ...request) {
  dismiss();
  try {
    await post(...request);
    return true;
  } catch (thrown) {
    const error = asApiError(thrown);
    action = { text: `Could not ${what}: ${error.message}.`, error, at: performance.now() };
    show();
    return false;
  }
}

function dismiss() {
  action = undefined;
  show();
}

onPress("dismiss", dismiss);
