// The scenes that every client plays.

import { approvals } from "./approvals.js";
import { failures } from "./failures.js";
import { interruptions } from "./interruptions.js";
import { replies } from "./replies.js";
import { rewinding } from "./rewinding.js";
import { twoServers } from "./two-servers.js";

export function everyClientsScenes(scene) {
  replies(scene);
  approvals(scene);
  failures(scene);
  rewinding(scene);
  interruptions(scene);
  twoServers(scene.onPostgres);
}
