// One Chromium for a test file, and a fresh profile for each page.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after } from "node:test";
import { chromium } from "playwright-core";

/** Headless Chromium names itself as such, and Splitmap rightly takes that for a bot. */
export const USER_AGENT =
  "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36";

const executablePath = (process.env.PATH ?? "")
  .split(delimiter)
  .flatMap((directory) => ["chromium", "chromium-browser"].map((name) => join(directory, name)))
  .find(existsSync);
assert.ok(executablePath, "these tests need chromium on PATH");

const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
after(() => browser.close());

/**
 * Opens a page as a new visitor. An exception that the page does not catch fails the test.
 * @param {import("node:test").TestContext} t
 * @param {import("playwright-core").BrowserContextOptions} [options]
 */
export async function openPage(t, options) {
  const context = await browser.newContext({ userAgent: USER_AGENT, ...options });
  /** @type {Error[]} */
  const uncaught = [];
  context.on("weberror", (error) => uncaught.push(error.error()));
  t.after(async () => {
    await context.close();
    assert.deepEqual(uncaught, []);
  });
  return context.newPage();
}
