// The message field. Each session has its own draft, which outlives a reload.

import { $ } from "./dom.js";
import { thisTab } from "./storage.js";
import { attempt } from "./trouble.js";

const form = /** @type {HTMLFormElement} */ ($("composer"));
const field = /** @type {HTMLTextAreaElement} */ ($("message"));

/** The session whose draft the field holds. */
let current = "";
/** @type {Set<string>} The keys of the messages that are on their way. */
const sending = new Set();

/** @param {string} session */
export function showDraft(session) {
  current = session;
  const draft = thisTab.get(`draft ${session}`);
  if (field.value !== draft) field.value = draft;
  showDoubt();
}

/**
 * The message that was last sent to a session, until the server confirms it.
 * @param {string} session
 * @returns {{text?: string, key?: string}}
 */
const unconfirmed = (session) => JSON.parse(thisTab.get(`unconfirmed ${session}`) || "{}");

/** The banner goes when the server is back, and this stays as long as the message does. */
function showDoubt() {
  const { text, key = "" } = unconfirmed(current);
  $("unconfirmed").hidden = text !== field.value || sending.has(key);
}

/**
 * Sends a message, and says whether the server took it. The same text keeps its key until then, also across a
 * reload, so the agent gets it once.
 * @param {string} session
 * @param {string} text
 */
export async function send(session, text) {
  const earlier = unconfirmed(session);
  const key = (earlier.text === text && earlier.key) || crypto.getRandomValues(new Uint32Array(4)).join("-");
  if (sending.has(key)) return false;
  sending.add(key);
  thisTab.set(`unconfirmed ${session}`, JSON.stringify({ text, key }));
  showDoubt();
  const isSent = await attempt(`send the message to ${session}`, "send", { session }, { text, key });
  sending.delete(key);
  if (isSent && unconfirmed(session).key === key) thisTab.set(`unconfirmed ${session}`, "");
  if (isSent && thisTab.get(`draft ${session}`) === text) thisTab.set(`draft ${session}`, "");
  showDraft(current);
  return isSent;
}

export const focusComposer = () => field.focus();

/** @param {(text: string) => void} onSubmit */
export function enableComposer(onSubmit) {
  field.oninput = () => {
    thisTab.set(`draft ${current}`, field.value);
    showDoubt();
  };
  field.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    if (field.value.trim()) onSubmit(field.value);
  };
}
