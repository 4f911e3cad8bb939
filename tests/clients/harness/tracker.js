// What the tracker's tests share: its two ways into a page, some markup, and a site that uses them.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "./server.js";
import { startProxy, startSite } from "./site.js";

/** @typedef {import("./server.js").Server} Server */

export const SNIPPET = readFileSync(join(ROOT, "static/snippet.js"), "utf8");

/** So that a busy machine is not taken for a slow server. Of two like attributes, the first counts. */
const PATIENT = 'data-timeout="30000"';

/** @param {string} url Splitmap's. */
export const plainTag = (url, attributes = "") => `<script src="${url}/splitmap.js" ${attributes} ${PATIENT}></script>`;

/** @param {string} url Splitmap's. */
export const snippetTag = (url, attributes = "") =>
  `<script data-src="${url}/splitmap.js" ${attributes} ${PATIENT}>${SNIPPET}</script>`;

/** By SHA-1 of `headline.u2`, client u2 gets bold. So plain can only be the tracker falling back to control. */
export const HEADLINE = `
  <div data-splitmap-experiment="headline">
    <h1 data-splitmap-alternative="plain">Plain</h1>
    <h1 data-splitmap-alternative="bold" hidden>Bold</h1>
  </div>`;

export const AS_U2 = 'data-client-id="u2"';

/** An expression for the headlines that can be seen. */
export const HEADLINES = `[...document.querySelectorAll("h1")]
  .filter((h) => h.checkVisibility({ visibilityProperty: true })).map((h) => h.textContent).join()`;

/** A script that notes in `seen`, just before each paint, which headlines can be seen. */
export const WATCH_FRAMES = `
  window.seen = new Set();
  (function watch() {
    if (document.querySelector("h1")) seen.add(${HEADLINES});
    requestAnimationFrame(watch);
  })();`;

/**
 * A site whose pages have the tracker, and reach Splitmap through a proxy. `/elsewhere` has no tracker.
 * @param {import("node:test").TestContext} t
 * @param {Server} server
 * @param {Parameters<typeof startSite>[1]} bodies
 */
export async function startTrackedSite(t, server, bodies, { tag = snippetTag, attributes = AS_U2 } = {}) {
  const proxy = await startProxy(t, server.tracking);
  const head = `<!doctype html><link rel="icon" href="data:,">${tag(proxy.url, attributes)}<body>`;
  const pages = Object.entries(bodies).map(([path, body]) => [path, typeof body === "string" ? head + body : body]);
  const site = await startSite(t, { "/elsewhere": "<!doctype html>No tracker here", ...Object.fromEntries(pages) });
  return { proxy, site };
}

/**
 * Creates an experiment with the KPI `purchase`, which tracked events of that name feed.
 * @param {Server} server @param {string} name @param {string[]} alternatives
 */
export const createExperiment = (server, name, alternatives) =>
  server.api("POST", "/experiments", {
    name,
    alternatives: alternatives.map((name) => ({ name })),
    kpis: { purchase: {} },
  });

/** The same site under another host. Browsers take every name under `localhost` for loopback. */
export const onHost = (/** @type {string} */ url, /** @type {string} */ host) =>
  url.replace(/localhost|127\.0\.0\.1/, `${host}.localhost`);
