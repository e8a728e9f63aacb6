// Connects the page's controls to the view of the session that the address names.

import { currentPlace, link, opensElsewhere, takeToken } from "./address.js";
import { enableComposer, focusComposer } from "./composer.js";
import { $, onPress } from "./dom.js";
import { enableSearch } from "./search.js";
import { attempt } from "./trouble.js";
import { View } from "./view.js";

/** How often the tree looks for changes in other sessions. */
const POLL_MS = 1500;

/** @type {View} */
let view;

function route() {
  takeToken();
  view?.close();
  view = new View(currentPlace());
  showPane("timeline");
}

/**
 * A narrow window shows one pane at a time.
 * @param {string} name
 */
function showPane(name) {
  document.body.dataset.view = name;
  for (const button of $("views").querySelectorAll("button")) button.ariaPressed = String(button.value === name);
}

/** @param {SubmitEvent} event */
async function createSession(event) {
  event.preventDefault();
  const field = /** @type {HTMLInputElement} */ ($("new-session"));
  const [session, before] = [field.value.trim(), view];
  if (!session || !(await attempt(`create ${session}`, "sessions", {}, { session }))) return;
  if (field.value.trim() === session) field.value = "";
  // The reader has gone elsewhere meanwhile, and may be typing there.
  if (view !== before) return;
  if (session !== view.session) history.pushState(null, "", link({ session }));
  route();
  focusComposer();
}

for (const control of ["stop", "kill", "resume"]) onPress(control, () => view.control(control));
onPress("approvals", ({ name, value }) => view.decide(value, name));
onPress("standing-list", ({ value }) => view.revoke(value));
onPress("suggestions", ({ value }) => view.send(value));
onPress("earlier", () => view.showEarlier());
onPress("waiting", () => showPane("timeline"));
for (const button of $("views").querySelectorAll("button")) button.onclick = () => showPane(button.value);
$("create").onsubmit = createSession;
$("tree").onclick = (event) => {
  if (event.target instanceof Element && event.target.closest("a") && !opensElsewhere(event)) showPane("timeline");
};
enableComposer((text) => view.send(text));
enableSearch(route);

const poll = () => document.hidden || view.refresh();
addEventListener("hashchange", route);
document.addEventListener("visibilitychange", poll);
setInterval(poll, POLL_MS);
route();
