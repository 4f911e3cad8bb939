// One Chromium for a test file, and a fresh profile for each page.

import assert from "node:assert/strict";
import { after } from "node:test";
import { chromium } from "playwright-core";
import { USER_AGENT, findProgram } from "./programs.js";

const executablePath = findProgram("chromium", "chromium-browser");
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
