// One Chromium for a test file, and a fresh profile for each page.

import assert from "node:assert/strict";
import { after } from "node:test";
import { chromium } from "playwright-core";
import { USER_AGENT, findProgram } from "./programs.js";

const executablePath = findProgram("chromium", "chromium-browser");
/** @param {string[]} ignoreDefaultArgs */
const launch = (ignoreDefaultArgs) => chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"], ignoreDefaultArgs });

// Visitors have the back/forward cache, so a page may come back as they left it.
const usual = await launch(["--disable-back-forward-cache"]);
after(() => usual.close());

/**
 * Opens a page as a new visitor. An exception that the page does not catch fails the test.
 * @param {import("node:test").TestContext} t
 * @param {{ backLoadsAnew?: boolean } & import("playwright-core").BrowserContextOptions} [options]
 *   `backLoadsAnew` takes a browser of its own, without the back/forward cache.
 */
export async function openPage(t, { backLoadsAnew, ...options } = {}) {
  const browser = backLoadsAnew ? await launch([]) : usual;
  const context = await browser.newContext({ userAgent: USER_AGENT, ...options });
  /** @type {Error[]} */
  const uncaught = [];
  context.on("weberror", (error) => uncaught.push(error.error()));
  t.after(async () => {
    await (backLoadsAnew ? browser : context).close();
    assert.deepEqual(uncaught, []);
  });
  return context.newPage();
}
