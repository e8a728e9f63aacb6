// What a person does on the page, and where they look.

export const button = (page, name) => page.getByRole("button", { name, exact: true });
export const field = (page) => page.getByLabel("Message", { exact: true });
export const row = (page, kind, hasText) => page.locator(`#entries ${kind}`, { hasText });
export const reaches = (page, state) => page.locator(`#status.${state}`).waitFor();
export const banner = (page, hasText) => page.locator("#trouble", { hasText });
export const isNamed = (page, key) => page.locator("#title").getByText(key, { exact: true }).waitFor();

/** Sends a message by keyboard. */
export async function send(page, text) {
  await field(page).fill(text);
  await field(page).press("Enter");
  await page.waitForFunction(() => !document.querySelector("textarea").value);
}

export async function createSession(page, key) {
  await page.getByLabel("New session").fill(key);
  await page.keyboard.press("Enter");
  await isNamed(page, key);
  await reaches(page, "idle");
}

export async function openSession(page, key) {
  await page.locator("#tree").getByTitle(key, { exact: true }).click();
  await isNamed(page, key);
}

/** Follows a link to a place in the console, without loading the page again. */
export const goTo = (page, place) => page.goto(new URL(`#${new URLSearchParams(place)}`, page.url()).href);

/** Searches, and gives the hits once they answer this query. */
export async function search(page, query) {
  await page.getByRole("button", { name: "Search history" }).click();
  await page.getByLabel("Search for").fill(query);
  await page.locator("#hits:not([inert])").waitFor();
  return page.locator("#hits a");
}

/** Waits until an element is on the screen, and no scrolling box or other element hides it. */
export async function isInView(locator) {
  const isUppermost = (element) => {
    const { x, y, width, height } = element.getClientRects()[0] ?? new DOMRect(-1, -1);
    return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
  };
  await locator.page().waitForFunction(isUppermost, await locator.elementHandle());
}
