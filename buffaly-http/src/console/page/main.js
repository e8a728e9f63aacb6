// The page's controls, and which session it shows. That is in the address, so Back and reloading work.

import { follow, get, post, takeToken } from "./api.js";
import { $, fill, link } from "./dom.js";
import { showState, showTree } from "./panels.js";
import { enableSearch } from "./search.js";
import { Timeline } from "./timeline.js";

/** How many entries a session opens with, however long it is. */
const PAGE = 300;
/** How often the tree looks for changes in other sessions. */
const POLL_MS = 1500;

/** The session in view, the entry that was asked for, and its timeline. */
let view;

function route() {
  takeToken();
  const place = new URLSearchParams(location.hash.slice(1));
  show(place.get("session"), Number(place.get("entry")));
}

function show(session, entry) {
  view?.leave.abort();
  view = { session, entry, leave: new AbortController(), timeline: new Timeline(entry), isFollowed: false };
  showPane("timeline");
  refresh();
}

function startFollowing(head) {
  const { session, entry, leave, timeline } = view;
  const from = Math.max(1, (entry || head) - PAGE);
  view.isFollowed = true;
  $("earlier").hidden = from === 1;
  $("earlier").onclick = () => show(session, from);
  follow({
    session,
    from,
    signal: leave.signal,
    onEntry(entry) {
      timeline.add(entry);
      timeline.isCaughtUp = entry.seq >= head;
      if (timeline.isCaughtUp) refresh();
    },
    onDelta: (delta) => timeline.stream(delta),
    onBreak() {
      timeline.markGap();
      refresh();
    },
  });
}

async function load() {
  const shown = view;
  const { session } = shown;
  const sessions = await get("sessions");
  if (shown !== view) return;
  showTree(sessions, session);
  if (!session) {
    const first = sessions.find((info) => !info.ancestors)?.key;
    if (!first) await post("sessions", {}, { session: "Checkout" });
    return location.replace(link(first ?? "Checkout"));
  }
  const state = await get("state", { session });
  if (shown !== view) return;
  showState(state);
  if (!view.isFollowed) startFollowing(state.status.head);
}

let [isLoading, isStale] = [false, false];

/** Loads all but the timeline. However often it is called, one load runs at a time, and one follows the last call. */
async function refresh() {
  isStale = true;
  if (isLoading) return;
  for (isLoading = true; isStale;) {
    isStale = false;
    await load().then(
      () => complain("load", null),
      (error) => complain("load", `Cannot update the page: ${error.message}. Trying again.`),
    );
  }
  isLoading = false;
}

const troubles = { load: null, action: null };

function complain(source, text) {
  troubles[source] = text;
  fill($("trouble"), troubles.action ?? troubles.load);
}

/** Asks the server for a change, and says whether it was made. */
async function act(route, body) {
  try {
    await post(route, { session: view.session }, body);
    complain("action", null);
    return true;
  } catch (error) {
    complain("action", `That did not work: ${error.message}.`);
    return false;
  } finally {
    refresh();
  }
}

/** The message that is on its way or failed. Sent again it keeps its key, so the agent gets it once. */
let unsent;

async function send(text) {
  const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
  if (unsent?.text !== text) unsent = { text, key };
  if (!(await act("send", unsent))) return;
  unsent = null;
  if ($("composer").text.value === text) $("composer").reset();
  view.timeline.pin();
}

/** A narrow window shows one pane at a time. */
function showPane(name) {
  document.body.dataset.view = name;
  for (const button of $("views").children) button.ariaPressed = button.value === name;
}

/** Handles presses of the buttons within a container, whose own may come and go. */
function onPress(id, handle) {
  $(id).onclick = ({ target }) => void (target.closest("button") && handle(target.closest("button")));
}

for (const control of ["stop", "kill", "resume"]) onPress(control, () => act(control));
onPress("views", ({ value }) => showPane(value));
onPress("welcome", ({ value }) => send(value));
onPress("approvals", ({ name, value }) => act("decide", { call: value, approved: name === "Approve" }));
$("trouble").onclick = () => complain("action", null);
$("tree").onclick = ({ target }) => void (target.closest("a") && showPane("timeline"));

$("composer").onsubmit = (event) => {
  event.preventDefault();
  send(event.target.text.value);
};
$("composer").text.onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  $("composer").requestSubmit();
};
$("create").onsubmit = async (event) => {
  event.preventDefault();
  const session = event.target.session.value.trim();
  if (!(await act("sessions", { session }))) return;
  event.target.reset();
  location.hash = link(session);
  $("composer").text.focus();
};

enableSearch();
new ResizeObserver(() => view.timeline.keepUp()).observe($("scroller"));
addEventListener("hashchange", route);
setInterval(() => document.hidden || refresh(), POLL_MS);
route();
