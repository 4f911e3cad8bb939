// Sixpack's own client libraries, unchanged. The alternatives expected are those that Sixpack 2.7.0 gave.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { promisify } from "node:util";
import sixpack from "sixpack-client";
import { openPage } from "./harness/browser.js";
import { python } from "./harness/python.js";
import { testOnEachStore, testWithServer } from "./harness/server.js";
import { startSite } from "./harness/site.js";

const ALTERNATIVES = ["red", "blue"];

testWithServer("npm's sixpack-client works in Node", async (t, server) => {
  /** @param {string} client_id @param {object} [options] */
  const session = (client_id, options) => {
    const client = new sixpack.Session({ client_id, base_url: server.tracking, timeout: 30_000, ...options });
    return {
      participate: promisify(client.participate).bind(client),
      convert: promisify(client.convert).bind(client),
    };
  };

  const answers = [
    await session("u0").participate("button", ALTERNATIVES),
    await session("u2").participate("button", ALTERNATIVES),
    await session("u3", { user_agent: "Googlebot" }).participate("button", ALTERNATIVES),
    await session("u2").participate("rare", ALTERNATIVES, 1e-12),
    await session("u2").convert("button"),
    await session("u2").convert("button", "signup"),
  ];

  assert.deepEqual(
    answers.map(({ status, alternative }) => `${status} ${alternative.name}`),
    ["ok red", "ok blue", "ok red", "ok red", "ok blue", "ok blue"],
  );
  assert.equal((await session("u1").convert("button")).message, "this client was not participating");
  assert.deepEqual(await server.totals("button"), { participants: 2, converters: 1, sum: 0 });
  assert.equal((await server.totals("button", "signup")).converters, 1);
  assert.equal((await server.totals("rare")).participants, 0);
});

testWithServer("npm's sixpack-client works in a browser, and shares its visitor with the tracker", async (t, server) => {
  const site = await startSite(t, {
    "/": `<!doctype html><script src="/sixpack.js"></script><script src="${server.tracking}/splitmap.js"></script><body>`,
    "/sixpack.js": await readFile(createRequire(import.meta.url).resolve("sixpack-client"), "utf8"),
  });
  const page = await openPage(t);
  await page.goto(site);

  const [joined, ours, converted, refused] = await page.evaluate(async (base_url) => {
    const session = new window.sixpack.Session({ base_url, timeout: 30_000 });
    const call = (method, ...args) => new Promise((done) => session[method](...args, (_, answer) => done(answer)));
    return [
      await call("participate", "button", ["red", "blue"]),
      await splitmap.participate("button", ["red", "blue"], { timeout: 30_000 }),
      await call("convert", "button"),
      await call("convert", "unknown"),
    ];
  }, server.tracking);

  assert.deepEqual([joined.status, joined.alternative.name, converted.status], ["ok", ours, "ok"]);
  assert.equal(refused.message, "experiment does not exist");
  assert.deepEqual(await server.totals("button"), { participants: 1, converters: 1, sum: 0 });
});

testOnEachStore("PyPI's sixpack-client works", async (t, server) => {
  const { generated, stranger, ...answers } = await python("sixpack_client.py", server.tracking);

  const named = Object.entries(answers).map(([call, answer]) => [call, `${answer.status} ${answer.alternative.name}`]);
  assert.deepEqual(Object.fromEntries(named), {
    control: "ok red",
    treated: "ok blue",
    forced: "ok blue",
    prefetched: "ok blue",
    bot: "ok red",
    excluded: "ok red",
    converted: "ok blue",
    signed_up: "ok blue",
  });
  assert.equal(generated.status, "ok");
  assert.match(stranger.response, /this client was not participating/);
  assert.deepEqual(await server.totals("button"), { participants: 3, converters: 1, sum: 0 });
  assert.equal((await server.totals("button", "signup")).converters, 1);
  assert.equal((await server.totals("rare")).participants, 0);
});
