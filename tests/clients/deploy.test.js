// The files in deploy/: nginx's in real nginx, beside a site that has locations of its own.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { openDashboard } from "./harness/dashboard.js";
import { ROOT, eventually, listen, startSplitmap } from "./harness/server.js";

/** @typedef {import("node:test").TestContext} TestContext */

const CLIENT = "ada-lovelace";
const PASSWORD = "open sesame";

/** @param {string} file */
const deployed = (file) => readFile(join(ROOT, "deploy", file), "utf8");

/**
 * Passes connections on to a port, and counts them.
 * @param {TestContext} t
 * @param {string} url
 */
async function countConnections(t, url) {
  const relay = { port: 0, connections: 0 };
  const server = createServer((caller) => {
    relay.connections++;
    const callee = connect(Number(new URL(url).port), "127.0.0.1");
    caller.on("error", () => callee.destroy()).pipe(callee);
    callee.on("error", () => caller.destroy()).pipe(caller);
  });
  t.after(() => server.close());
  relay.port = await listen(server);
  return relay;
}

/**
 * Starts Splitmap behind nginx. Only ports and the folder of the logs differ from the deployed files.
 * @param {TestContext} t
 */
async function startSite(t) {
  const flags = ["--base-path", "/tools/ab", "--trusted-proxy", "127.0.0.1"];
  const server = await startSplitmap(t, "embedded", { flags, env: { SPLITMAP_PASSWORD: PASSWORD } });
  const relay = await countConnections(t, server.tracking);
  const placeholder = createServer();
  const port = await listen(placeholder);
  await once(placeholder.close(), "close");

  const folder = await mkdtemp(join(tmpdir(), "splitmap-nginx-"));
  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
  const configuration = `
    daemon off;
    master_process off;
    pid ${folder}/pid;
    events {}
    http {
      access_log ${folder}/access.log;
      ${temporary.map((kind) => `${kind}_temp_path ${folder}/${kind};`).join("\n")}
      ${await deployed("nginx-http.conf")}
      server {
        listen 127.0.0.1:${port};
        location / { return 200 "the site"; }
        location ~ \\.(js|css|svg)$ { return 200 "the site"; }
        ${await deployed("nginx.conf")}
      }
    }`
    .replace("127.0.0.1:5000;", `127.0.0.1:${relay.port};`)
    .replace("127.0.0.1:5001;", `${new URL(server.dashboard).host};`)
    .replaceAll("/var/log/nginx", folder);
  await writeFile(join(folder, "nginx.conf"), configuration);
  const env = { PATH: `${process.env.PATH}:/usr/sbin` };
  const nginx = spawn("nginx", ["-e", `${folder}/error.log`, "-c", `${folder}/nginx.conf`], { env, stdio: "inherit" });
  const closed = once(nginx, "close");
  t.after(async () => {
    nginx.kill();
    await closed;
    await rm(folder, { recursive: true });
  });

  const url = `http://127.0.0.1:${port}`;
  await eventually(async () => (await fetch(url)).text(), "the site");
  const read = (/** @type {string} */ name) => readFile(join(folder, `${name}.log`), "utf8");
  const logs = async () => (await Promise.all(["access", "error", "splitmap"].map(read))).join("");
  return { url, server, relay, logs };
}

test("nginx gives Splitmap its own paths, and leaves the site the others", async (t) => {
  const { url } = await startSite(t);
  const get = async (/** @type {string} */ path) => (await fetch(url + path)).text();
  assert.match(await get("/ab/splitmap.js"), /participate/);
  assert.match(await get("/tools/ab/static/dashboard.css"), /color-scheme/);
  assert.match(await get("/tools/ab"), /Authorization: Bearer/);
  for (const path of ["/tools/about.html", "/about", "/app.js"]) assert.equal(await get(path), "the site");
});

test("nginx passes every kind of tracking request as a public one, on one connection", async (t) => {
  const { url, server, relay } = await startSite(t);
  const participate = `participate?experiment=x&alternatives=a&alternatives=b&client_id=${CLIENT}`;
  const segment = { userId: CLIENT, event: "viewed" };
  const batch = gzipSync(JSON.stringify({ batch: [{ type: "track", ...segment }] }));
  /** @type {[string, number, RequestInit?][]} */
  const calls = [
    [participate, 200],
    [`${participate}&datetime=2026-01-02`, 403],
    [`convert?experiment=x&client_id=${CLIENT}`, 200],
    [`track?event=viewed&client_id=${CLIENT}`, 200],
    [`identify?anonymous_id=phone&client_id=${CLIENT}`, 200],
    ["v1/track", 200, { method: "POST", body: JSON.stringify(segment) }],
    ["v1/batch", 200, { method: "POST", body: batch, headers: { "content-encoding": "gzip" } }],
    // Past nginx's default limit.
    ["events", 200, { method: "POST", body: `[${" ".repeat(2 << 20)}]` }],
  ];
  for (const [path, status, options] of calls) {
    const response = await fetch(`${url}/ab/${path}`, options);
    assert.equal(response.status, status, `${path}: ${await response.text()}`);
  }
  assert.deepEqual(await server.totals("x"), { participants: 1, converters: 1, sum: 0 });
  assert.equal((await server.api("GET", "/events")).events[0].count, 3);
  assert.equal(relay.connections, 1);
});

test("the dashboard works through nginx, whose logs hold no client id even when Splitmap is down", async (t) => {
  const { url, server, logs } = await startSite(t);
  const participate = `${url}/ab/participate?experiment=x&alternatives=a&alternatives=b&client_id=${CLIENT}`;
  await fetch(participate);
  const page = await openDashboard(t, { ...server, dashboard: `${url}/tools/ab` });
  await page.getByLabel("Password").fill(PASSWORD);
  await page.getByRole("button", { name: "Log in" }).click();
  await page.goto(`${url}/tools/ab/client?id=${CLIENT}`);
  await page.getByRole("button", { name: "Exclude from reports" }).click();
  await page.getByRole("button", { name: "Include again" }).waitFor();

  await server.stop();
  for (const down of [participate, `${url}/tools/ab/client?id=${CLIENT}`]) assert.equal((await fetch(down)).status, 502);
  await eventually(async () => /"GET \/tools\/ab\/client" 502/.test(await logs()), true);
  assert.doesNotMatch(await logs(), new RegExp(CLIENT));
});

test("the systemd unit passes no flag, which would override the operator's variable", async () => {
  assert.match(await deployed("splitmap.service"), /^ExecStart=\S+ serve$/m);
});
