// A user's web site on an origin of its own, and an unreliable network between it and Splitmap.

import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { listen } from "./server.js";

/**
 * @param {import("node:test").TestContext} t
 * @param {import("node:http").RequestListener} handler
 */
function serve(t, handler) {
  const server = createServer(handler);
  t.after(() => server.close().closeAllConnections());
  return listen(server);
}

/**
 * Serves pages by path, and gives the site's URL. To a browser, `localhost` is not only another origin
 * than Splitmap's `127.0.0.1` but another site.
 * @param {import("node:test").TestContext} t
 * @param {Record<string, string | import("node:http").RequestListener>} pages HTML, JavaScript where the path ends in
 *   `.js`, or a handler.
 */
export async function startSite(t, pages) {
  const port = await serve(t, (request, response) => {
    const [path] = (request.url ?? "").split("?");
    const page = pages[path];
    if (typeof page === "function") return page(request, response);
    const type = path.endsWith(".js") ? "text/javascript" : "text/html";
    response.writeHead(path in pages ? 200 : 404, { "content-type": `${type}; charset=utf-8` });
    response.end(page);
  });
  return `http://localhost:${port}`;
}

/**
 * What the network does with one request to `/events`. It may wait before or after it calls `forward`,
 * or never call it. Giving no response makes a 502.
 * @typedef {(forward: () => Promise<Response>) => Promise<Response | void>} Fault
 */

/**
 * A reverse proxy that serves Splitmap under `/ab`. Each request to `/events` is noted in `requests`, and
 * meets the next of `faults` while there are any. During an `outage`, every request fails or hangs, the script's too.
 * @param {import("node:test").TestContext} t
 * @param {string} tracking
 */
export async function startProxy(t, tracking) {
  /** @type {Fault[]} */
  const faults = [];
  /** @type {Record<string, unknown>[][]} */
  const requests = [];
  /** @type {"down" | "hung" | undefined} */
  let outage;
  const port = await serve(t, async (request, response) => {
    if (outage === "hung") return;
    if (outage === "down") return void response.writeHead(502).end();
    const path = (request.url ?? "").replace(/^\/ab/, "");
    const body = (await text(request).catch(() => "")) || undefined;
    const headers = { origin: request.headers.origin ?? "null", cookie: request.headers.cookie ?? "" };
    const forward = () => fetch(tracking + path, { method: request.method, headers, body });
    const tracked = path === "/events" && body;
    if (tracked) requests.push(JSON.parse(body));
    const fault = tracked && faults.shift();
    const answer = await (fault ? fault(forward) : forward()).catch(() => undefined);
    const passed = [...(answer?.headers ?? [])].filter(([name]) => /^(content-type|access-control|set-cookie)/.test(name));
    response.writeHead(answer?.status ?? 502, Object.fromEntries(passed));
    response.end(await answer?.text());
  });
  /** @param {typeof outage} kind Nothing ends it. */
  const setOutage = (kind) => void (outage = kind);
  return { url: `http://127.0.0.1:${port}/ab`, faults, requests, setOutage };
}

/** A fault that holds a request back until `release` is called. */
export function holdRequest() {
  let release = () => {};
  const released = new Promise((resolve) => (release = () => resolve(undefined)));
  /** @type {Fault} */
  const fault = (forward) => released.then(forward);
  return { fault, release };
}
