// What the dashboard's tests share: a watched page, an audit of it, and traffic to look at.

import assert from "node:assert/strict";
import { AxeBuilder } from "@axe-core/playwright";
import { openPage } from "./browser.js";

/** @typedef {import("playwright-core").Page} Page */
/** @typedef {import("./server.js").Server} Server */

/**
 * Opens a page that fails the test if it logs an error or asks for anything outside the dashboard.
 * @param {import("node:test").TestContext} t
 * @param {Server} server
 * @param {{ expected?: RegExp, backLoadsAnew?: boolean } & import("playwright-core").BrowserContextOptions} [options]
 *   `expected` matches the errors that the test provokes.
 */
export async function openDashboard(t, server, { expected, ...options } = {}) {
  const page = await openPage(t, options);
  /** @type {string[]} */
  const faults = [];
  page.on("console", (message) => {
    if (message.type() === "error" && !expected?.test(message.text())) faults.push(message.text());
  });
  page.on("request", (request) => {
    if (!request.url().startsWith(`${server.dashboard}/`)) faults.push(`asked for ${request.url()}`);
  });
  t.after(() => assert.deepEqual(faults, []));
  await page.goto(`${server.dashboard}/`);
  return page;
}

/**
 * Checks that the page is accessible, and no wider than its window.
 * @param {Page} page
 */
export async function audit(page) {
  // Without preloading, axe does not fetch the style sheet, which the page's policy would refuse.
  const { violations } = await new AxeBuilder({ page }).options({ preload: false }).analyze();
  const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
  const findings = serious.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`));
  assert.deepEqual(findings, [], page.url());
  const overflow = await page.locator("html").evaluate((root) => root.scrollWidth - root.clientWidth);
  assert.equal(overflow, 0, `${page.url()} scrolls sideways`);
}

/**
 * Puts `size` clients into an alternative, of whom the first `buyers` make a purchase of 20. Every
 * second client has a country that is awkward to quote, and they arrive over five days.
 * @param {Server} server
 * @param {string} experiment
 * @param {string} alternative
 * @param {{ size: number, buyers: number }} counts
 */
export async function sendTraffic(server, experiment, alternative, { size, buyers }) {
  const events = Array.from({ length: size }, (_, index) => {
    const who = { experiment, client_id: `${index} ${alternative}`, datetime: `2026-03-0${2 + (index % 5)}T12:00:00Z` };
    const attr = { country: index % 2 ? "SE" : '=1+1, "€"' };
    const exposure = { type: "participate", ...who, force: alternative, record_force: true, attr };
    return index < buyers ? [exposure, { type: "convert", ...who, kpi: "purchase", value: 20 }] : [exposure];
  }).flat();
  const response = await fetch(`${server.tracking}/events`, { method: "POST", body: JSON.stringify(events) });
  const { results } = /** @type {{ results: { status: string }[] }} */ (await response.json());
  assert.deepEqual(results.filter(({ status }) => status !== "ok"), []);
}
