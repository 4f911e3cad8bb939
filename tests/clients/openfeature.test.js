// OpenFeature's own providers for the remote evaluation protocol. Client u2 gets blue, and u0 red.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { openPage } from "./harness/browser.js";
import { python } from "./harness/python.js";
import { ROOT, eventually, testWithServer } from "./harness/server.js";
import { startSite } from "./harness/site.js";

const alternatives = [{ name: "red" }, { name: "blue" }];

testWithServer("PyPI's provider gets alternatives, and errors that it understands", async (t, server) => {
  await server.api("POST", "/experiments", { name: "button", alternatives, attributes: ["country"] });
  await server.api("POST", "/experiments", { name: "på paus", alternatives });
  await server.api("PATCH", "/experiments/på paus", { status: "paused" });

  const evaluations = await python("openfeature_client.py", server.tracking);

  const outcomes = Object.entries(evaluations).map(([name, { value, variant, reason, error_code }]) => [
    name,
    [value, variant, error_code ?? reason],
  ]);
  assert.deepEqual(Object.fromEntries(outcomes), {
    treated: ["blue", "blue", "SPLIT"],
    control: ["red", "red", "SPLIT"],
    paused: ["red", "red", "DISABLED"],
    unknown: ["fallback", null, "FLAG_NOT_FOUND"],
    anonymous: ["fallback", null, "TARGETING_KEY_MISSING"],
    invalid: ["fallback", null, "INVALID_CONTEXT"],
  });
  assert.equal((await server.totals("button")).participants, 2);
  assert.equal((await server.totals("button", "_default", "segment=country:SE")).participants, 1);
});

/**
 * A site that runs the manual's example for the web provider, as it is printed there.
 * @param {import("node:test").TestContext} t
 * @param {string} tracking
 */
async function startDocumentedSite(t, tracking) {
  const manual = await readFile(join(ROOT, "docs/tracking.md"), "utf8");
  const [, example] = manual.match(/```js\n(import [^]*?OFREPWebProvider[^]*?)```/);
  const modules = {
    "@openfeature/core": "dist/esm/index.js",
    "@openfeature/web-sdk": "dist/esm/index.js",
    "@openfeature/ofrep-core": "index.esm.js",
    "@openfeature/ofrep-web-provider": "index.esm.js",
  };
  const pages = { "/app.js": `${example.replace("https://ab.example.com", tracking)}; export { OpenFeature, alternative };` };
  const imports = {};
  for (const [name, file] of Object.entries(modules)) {
    imports[name] = `/${name}.js`;
    pages[imports[name]] = await readFile(join(ROOT, "node_modules", name, file), "utf8");
  }
  pages["/"] = `<!doctype html><script type="importmap">${JSON.stringify({ imports })}</script>`;
  return startSite(t, pages);
}

testWithServer("npm's web provider fetches the client-side flags, and the documented hook reports those read", async (t, server) => {
  await server.api("POST", "/experiments", { name: "button", alternatives, attributes: ["country"], client_side: true });
  await server.api("POST", "/experiments", { name: "never read", alternatives, client_side: true });
  await server.api("POST", "/experiments", { name: "secret", alternatives });
  const page = await openPage(t);
  await page.goto(await startDocumentedSite(t, server.tracking));

  const app = await page.evaluateHandle(() => import("/app.js").then((module) => ({ ...module })));

  assert.equal(await app.evaluate(({ alternative }) => alternative), "blue");
  await eventually(async () => (await server.totals("button", "_default", "segment=country:SE")).participants, 1);
  assert.equal((await server.totals("never read")).participants, 0);

  const read = (key) => app.evaluate(({ OpenFeature }, key) => OpenFeature.getClient().getStringValue(key, "unknown"), key);
  assert.equal(await read("secret"), "unknown");

  const refetch = async (visit) => {
    const response = page.waitForResponse("**/evaluate/flags");
    await app.evaluate(({ OpenFeature }, visit) => OpenFeature.setContext({ targetingKey: "u2", visit }), visit);
    return (await response).status();
  };
  assert.equal(await refetch(1), 304);
  await server.api("PATCH", "/experiments/button", { winner: "red" });
  assert.equal(await refetch(2), 200);
  await eventually(() => read("button"), "red");
});
