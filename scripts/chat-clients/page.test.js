import { after } from "node:test";

import { bundle, launchChromium, PageClient } from "./clients/page.js";
import { everyClientsScenes } from "./scenes/index.js";
import { scenesWith } from "./stage/index.js";

const [browser, files] = await Promise.all([launchChromium(), bundle()]);
after(() => browser.close());

everyClientsScenes(scenesWith((stage) => PageClient.connect(browser, files, stage)));
