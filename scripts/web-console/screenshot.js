// Takes the README's picture of the console: `node screenshot.js FILE`.

import { button, createSession, openSession, reaches, send } from "./actions.js";
import { Console, launchChromium } from "./harness.js";

const [server, browser] = [await new Console().start(), await launchChromium()];
try {
  const page = await browser.newPage({ viewport: { width: 1280, height: 850 }, reducedMotion: "reduce" });
  await server.api("sessions", { session: "Checkout" });
  await page.goto(server.link);
  await reaches(page, "idle");
  await createSession(page, "Load test");
  await send(page, "Run a load test on checkout.");
  await openSession(page, "Checkout");
  await page.getByRole("button", { name: "Checkout is slow" }).click();
  await button(page, "Approve").waitFor();
  await page.locator("#tree ul ul .running").first().waitFor({ state: "detached" });
  await page.mouse.move(0, 0);
  await page.screenshot({ path: process.argv[2] });
} finally {
  await browser.close();
  await server.remove();
}
