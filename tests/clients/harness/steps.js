// What a person does on a page of the dashboard.

/** @typedef {import("playwright-core").Page} Page */
/** @typedef {Page | import("playwright-core").Locator} Place */

/** @type {(place: Place, name: string) => Promise<void>} */
export const press = (place, name) => place.getByRole("button", { name, exact: true }).click();
/** @type {(place: Place, name: string) => Promise<void>} */
export const follow = (place, name) => place.getByRole("link", { name, exact: true }).first().click();
/** @type {(place: Place, name: string) => Promise<void>} */
export const unfold = (place, name) => place.locator("summary", { hasText: name }).click();
/** @type {(place: Place, label: string) => import("playwright-core").Locator} */
export const field = (place, label) =>
  place.getByLabel(new RegExp(`^\\s*${label}`)).and(place.locator("input, select, textarea")).first();
/** @type {(place: Place, label: string, text: string) => Promise<void>} */
export const type = (place, label, text) => field(place, label).fill(text);
/** @type {(place: Place, label: string, choice: string) => Promise<unknown>} */
export const choose = (place, label, choice) => field(place, label).selectOption({ label: choice });
/** @type {(page: Page, selector: string) => Promise<string>} */
export const read = async (page, selector) => (await page.locator(selector).first().innerText()).replace(/\s+/g, " ");
/** @type {(page: Page, place: number) => import("playwright-core").Locator} */
export const kpiRow = (page, place) => page.getByRole("group", { name: `KPI ${place}`, exact: true });

/** @type {(page: Page, password: string) => Promise<void>} */
export async function logIn(page, password) {
  await type(page, "Password", password);
  await page.keyboard.press("Enter");
}

/**
 * Presses Enter in a field, and waits for the page that follows.
 * @type {(page: Page, label: string) => Promise<unknown>}
 */
export const enter = (page, label) => Promise.all([page.waitForEvent("load"), field(page, label).press("Enter")]);

/**
 * The words of ordinary length that a page breaks across lines.
 * @param {Page} page
 */
export function brokenWords(page) {
  return page.locator("main").evaluate((main) => {
    const document = main.ownerDocument;
    const texts = document.createTreeWalker(main, 4);
    const broken = [];
    for (let node = texts.nextNode(); node; node = texts.nextNode()) {
      if (node.parentElement?.closest("code, svg, thead, .unseen")) continue;
      for (const word of (node.textContent ?? "").matchAll(/\p{L}{2,16}/gu)) {
        const range = document.createRange();
        range.setStart(node, word.index);
        range.setEnd(node, word.index + word[0].length);
        if (new Set(Array.from(range.getClientRects(), ({ top }) => top)).size > 1) broken.push(word[0]);
      }
    }
    return broken;
  });
}
