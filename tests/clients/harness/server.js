// Runs the real `splitmap` binary for one test, on either store.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

/** @typedef {import("node:test").TestContext} TestContext */
/** @typedef {{ flags?: string[], env?: Record<string, string>, beside?: { location: string } }} Options */

export const ROOT = fileURLToPath(new URL("../../..", import.meta.url));
const BINARY = process.env.SPLITMAP_BIN ?? join(ROOT, "target/debug/splitmap");
const TIMEOUT_MS = 30_000;

/**
 * Starts a program, and waits until its output matches `ready`.
 * @param {string} program
 * @param {string[]} args
 * @param {Record<string, string>} env
 * @param {RegExp} ready
 */
async function launch(program, args, env, ready) {
  const inherited = Object.entries(process.env).filter(([name]) => !/^(SPLITMAP|SIXPACK)_/.test(name));
  const child = spawn(program, args, { env: { ...Object.fromEntries(inherited), ...env } });
  const closed = new Promise((resolve) => child.on("close", resolve));
  let output = "";
  child.stderr.on("data", (text) => (output += text));
  /** @type {RegExpMatchArray} */
  const match = await new Promise((resolve, reject) => {
    child.on("error", reject);
    closed.then(() => reject(new Error(`${program} ended before it was ready:\n${output}`)));
    child.stdout.on("data", (text) => {
      const found = (output += text).match(ready);
      if (found) resolve(found);
    });
  });
  const stop = async () => {
    child.kill("SIGKILL");
    await closed;
  };
  return { match, stop };
}

/**
 * Makes a server listen on a free loopback port, and gives the port.
 * @param {import("node:net").Server} server
 */
export async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return /** @type {import("node:net").AddressInfo} */ (server.address()).port;
}

/** @param {string} directory */
async function startRedis(directory) {
  const placeholder = createServer();
  const port = await listen(placeholder);
  await once(placeholder.close(), "close");
  const args = ["--port", `${port}`, "--bind", "127.0.0.1", "--dir", directory, "--save", ""];
  const start = () => launch("redis-server", args, {}, /Ready to accept connections/);
  let running = await start();
  const restart = async () => {
    await running.stop();
    running = await start();
  };
  return { url: `redis://127.0.0.1:${port}`, stop: () => running.stop(), restart };
}

/**
 * Starts Splitmap on an empty store, or `beside` another node on its Redis. Both end with the test.
 * @param {TestContext} t
 * @param {"embedded" | "redis"} store
 * @param {Options} [options]
 */
export async function startSplitmap(t, store, { flags = [], env = {}, beside } = {}) {
  const directory = await mkdtemp(join(tmpdir(), "splitmap-"));
  /** @type {(() => Promise<void>)[]} */
  const cleanups = [() => rm(directory, { recursive: true })];
  t.after(async () => {
    for (const cleanup of cleanups.reverse()) await cleanup();
  });
  const redis = store === "redis" && !beside ? await startRedis(directory) : undefined;
  if (redis) cleanups.push(redis.stop);

  const ports = ["--listen", "127.0.0.1:0", "--dashboard", "127.0.0.1:0"];
  const location = beside?.location ?? redis?.url ?? join(directory, "data");
  const args = ["serve", "--store", location, ...ports, ...flags];
  const { match, stop } = await launch(BINARY, args, env, /^Tracking +(\S+)$[^]*^Dashboard +(\S+)\/$/m);
  cleanups.push(stop);
  const [, tracking, dashboard] = match;

  /**
   * Calls the management API and gives its JSON. Anything but success fails the test.
   * @param {string} method
   * @param {string} path Under `/api/v1`.
   * @param {object} [body]
   */
  async function api(method, path, body) {
    const headers = new Headers({ "content-type": "application/json", "if-match": "*" });
    if (env.SPLITMAP_PASSWORD) headers.set("authorization", `Bearer ${env.SPLITMAP_PASSWORD}`);
    const response = await fetch(`${dashboard}/api/v1${path}`, { method, headers, body: JSON.stringify(body) });
    const text = await response.text();
    assert.ok(response.ok, `${method} ${path}: ${response.status} ${text}`);
    return text ? JSON.parse(text) : null;
  }

  /**
   * An experiment's counts over all its alternatives. `sum` is of the KPI's values.
   * @param {string} experiment
   * @param {string} [kpi]
   * @param {string} [query] Narrows the report, such as `segment=country:SE`.
   */
  async function totals(experiment, kpi = "_default", query = "") {
    /** @typedef {{ converters: number, magnitudes: { sum: number } | null }} Row */
    /** @type {{ participants: number, kpis: { name: string, alternatives: Row[] }[] }} */
    const report = await api("GET", `/experiments/${encodeURIComponent(experiment)}/report?${query}`);
    const rows = report.kpis.find(({ name }) => name === kpi)?.alternatives ?? [];
    return {
      participants: report.participants,
      converters: rows.reduce((count, row) => count + row.converters, 0),
      sum: rows.reduce((sum, row) => sum + (row.magnitudes?.sum ?? 0), 0),
    };
  }

  // `tracking` and `dashboard` are URLs without a final slash. `stop` kills the server.
  return { tracking, dashboard, api, totals, stop, location, restartStore: async () => redis?.restart() };
}

/** @typedef {Awaited<ReturnType<typeof startSplitmap>>} Server */

/**
 * Declares a test of what no store can change, with a server of its own on the embedded store.
 * @param {string} name
 * @param {(t: TestContext, server: Server) => Promise<void>} body
 * @param {Options} [options]
 */
export function testWithServer(name, body, options) {
  test(name, { timeout: 10 * TIMEOUT_MS }, async (t) => {
    await body(t, await startSplitmap(t, "embedded", options));
  });
}

/**
 * Declares a test twice, once for each store, each with a server of its own.
 * @param {string} name
 * @param {(t: TestContext, server: Server) => Promise<void>} body
 * @param {Options} [options]
 */
export function testOnEachStore(name, body, options) {
  for (const store of /** @type {const} */ (["embedded", "redis"])) {
    test(`${name} (${store})`, { timeout: 10 * TIMEOUT_MS }, async (t) => {
      await body(t, await startSplitmap(t, store, options));
    });
  }
}

/**
 * Waits until `read` gives `expected`, for what a page sends in the background.
 * @param {() => unknown} read
 * @param {unknown} expected
 */
export async function eventually(read, expected) {
  const deadline = Date.now() + TIMEOUT_MS;
  for (;;) {
    try {
      return assert.deepEqual(await read(), expected);
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await sleep(50);
    }
  }
}
