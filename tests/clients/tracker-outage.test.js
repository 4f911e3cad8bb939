// The snippet, and what the tracker makes of a server that is slow or gone.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { openPage } from "./harness/browser.js";
import { eventually, testWithServer } from "./harness/server.js";
import { holdRequest, startProxy, startSite } from "./harness/site.js";
import { AS_U2, HEADLINE, HEADLINES, SNIPPET, createExperiment, snippetTag, startTrackedSite } from "./harness/tracker.js";

const BUY = '<a href="/elsewhere" data-splitmap-track="purchase" data-splitmap-value="20">Buy</a>';
const ONE_PURCHASE = { participants: 1, converters: 1, sum: 20 };
const HOUR = 3_600_000;

/**
 * @param {import("node:test").TestContext} t
 * @param {import("./harness/server.js").Server} server
 */
async function prepare(t, server, attributes = AS_U2) {
  await createExperiment(server, "headline", ["plain", "bold"]);
  const { proxy, site } = await startTrackedSite(t, server, { "/": HEADLINE, "/cart": BUY }, { attributes });
  return { page: await openPage(t), proxy, site };
}

/** Stops the page's clock, so that only the test moves it. @param {import("playwright-core").Page} page */
async function stopClock(page, time = Date.now()) {
  await page.clock.install({ time: time - HOUR });
  await page.clock.pauseAt(time);
}

/** @param {import("playwright-core").Page} page */
const waiting = (page) => page.evaluate(() => localStorage.length);

testWithServer("when Splitmap hangs, a new visitor gets control at the timeout", async (t, server) => {
  const { page, proxy, site } = await prepare(t, server, `${AS_U2} data-timeout=""`);
  proxy.setOutage("hung");
  await stopClock(page);
  await page.goto(site, { waitUntil: "domcontentloaded" });
  await page.evaluate('splitmap.participate("button", ["red", "blue"]).then((name) => (window.answer = name)); 0');
  const shown = () => page.evaluate(`[${HEADLINES}, window.answer]`);

  await page.clock.runFor(900);
  assert.deepEqual(await shown(), ["", undefined]);
  await page.clock.runFor(100);
  assert.deepEqual(await shown(), ["Plain", "red"]);
});

testWithServer("the script's loading and its first request share one timeout", async (t, server) => {
  const { page, proxy, site } = await prepare(t, server, `${AS_U2} data-timeout=""`);
  /** @type {Promise<import("playwright-core").Route>} */
  const script = new Promise((resolve) => page.route("**/splitmap.js", resolve));
  proxy.faults.push(holdRequest().fault);
  await stopClock(page);
  await page.goto(site, { waitUntil: "domcontentloaded" });

  await page.clock.runFor(900);
  await (await script).continue();
  await eventually(() => proxy.requests.length, 1);
  assert.equal(await page.evaluate(HEADLINES), "");
  await page.clock.runFor(100);

  assert.equal(await page.evaluate(HEADLINES), "Plain");
});

testWithServer("calls made before the script has loaded are run in order", async (t, server) => {
  await createExperiment(server, "button", ["red", "blue"]);
  const calls = `<script>
    const { track } = splitmap;
    splitmap.configure({ consent: true, clientId: "u2", attributes: { country: "SE" } });
    window.answer = splitmap.participate("button", ["red", "blue"]);
    track("purchase", { value: 15 });
    answer.then(() => track("purchase", { value: 5 }));
  </script>`;
  const { site } = await startTrackedSite(t, server, { "/": calls }, { attributes: 'data-consent="false"' });
  const page = await openPage(t);

  await page.goto(site);

  assert.equal(await page.evaluate("answer"), "blue");
  await eventually(() => waiting(page), 0);
  assert.deepEqual(await server.totals("button", "purchase", "segment=country:SE"), ONE_PURCHASE);
});

testWithServer("an open page gets the script once Splitmap is back, keeps control, and loses no call", async (t, server) => {
  const { page, proxy, site } = await prepare(t, server);
  proxy.setOutage("down");
  await page.goto(site);
  await eventually(() => page.evaluate(HEADLINES), "Plain");
  assert.equal(await page.evaluate(() => splitmap.participate("button", ["red", "blue"])), "red");
  await page.evaluate(() => splitmap.convert("headline", { kpi: "purchase", value: 20 }));

  proxy.setOutage(undefined);

  await eventually(() => waiting(page), 0);
  assert.deepEqual(await server.totals("headline", "purchase"), ONE_PURCHASE);
  assert.equal(await page.evaluate(HEADLINES), "Plain");
  assert.equal(await page.evaluate(() => splitmap.participate("button", ["red", "blue"])), "red");
});

for (const cache of ["empty", "warm"]) {
  testWithServer(`an exposure and a purchase in an outage count at their times (${cache} cache)`, async (t, server) => {
    const { page, proxy, site } = await prepare(t, server);
    const script = await (await fetch(`${proxy.url}/splitmap.js`)).text();
    if (cache === "warm") await page.route("**/splitmap.js", (route) => route.fulfill({ body: script }));
    proxy.setOutage("down");
    const now = Date.now();
    await page.clock.setFixedTime(now - 3 * HOUR);
    await page.goto(site);
    await eventually(() => page.evaluate(HEADLINES), "Plain");
    await page.clock.setFixedTime(now - 2 * HOUR);
    await page.goto(`${site}/cart`);
    await page.getByText("Buy").click();
    await page.waitForURL("**/elsewhere");

    await page.clock.setFixedTime(now);
    proxy.setOutage(undefined);
    await page.goto(site);

    await eventually(() => server.totals("headline", "purchase"), ONE_PURCHASE);
    const [{ exposed_at, conversions }] = (await server.api("GET", "/client?id=u2")).experiments;
    const hoursAgo = [exposed_at, conversions[0].at].map((time) => Math.round((now - Date.parse(time)) / HOUR));
    assert.deepEqual(hoursAgo, [3, 2]);
  });
}

testWithServer("those who saw control in an outage count where the server assigns them, buyers or not", async (t, server) => {
  const { page, proxy, site } = await prepare(t, server, "");
  proxy.setOutage("down");
  await page.goto(`${site}/cart`);
  const clients = Array.from({ length: 40 }, (_, index) => `visitor-${index}`);
  await page.evaluate(async (clients) => {
    for (const [index, clientId] of clients.entries()) {
      splitmap.configure({ clientId });
      await splitmap.participate("headline", ["plain", "bold"]);
      if (index % 4 === 0) splitmap.track("purchase", { value: 1 });
    }
  }, clients);
  await page.goto(`${site}/elsewhere`);

  proxy.setOutage(undefined);
  await page.goto(`${site}/cart`);

  await eventually(() => server.totals("headline", "purchase"), { participants: 40, converters: 10, sum: 10 });
  const isBold = (/** @type {string} */ id) => parseInt(createHash("sha1").update(`headline.${id}`).digest("hex")[6], 16) % 2;
  const { kpis } = await server.api("GET", "/experiments/headline/report");
  assert.equal(kpis[0].alternatives[1].participants, clients.filter(isBold).length);
});

testWithServer("a participant keeps their alternative on a page whose request fails", async (t, server) => {
  const { page, proxy, site } = await prepare(t, server);
  await page.goto(site);
  await eventually(() => page.evaluate(HEADLINES), "Bold");
  proxy.faults.push(async () => {}, holdRequest().fault);

  await page.reload();

  await eventually(() => page.evaluate(HEADLINES), "Bold");
  assert.equal(await waiting(page), 1);
});

testWithServer("a purchase counts though a hung server recorded its exposure after it", async (t, server) => {
  const { page, proxy, site } = await prepare(t, server);
  await fetch(`${server.tracking}/participate?experiment=headline&client_id=u2`);
  proxy.setOutage("down");
  await page.clock.setFixedTime(Date.now() - HOUR);
  await page.goto(site);
  await page.evaluate(() => splitmap.track("purchase", { value: 20 }));

  await page.clock.setFixedTime(Date.now());
  proxy.setOutage(undefined);

  await eventually(() => server.totals("headline", "purchase"), ONE_PURCHASE);
});

testWithServer("retries go on for as long as the tab is open, and slow down", async (t, server) => {
  const { page, proxy, site } = await prepare(t, server);
  await stopClock(page);
  await page.goto(site);
  await eventually(() => page.evaluate(HEADLINES), "Bold");
  await page.evaluate('window.failures = 0; addEventListener("splitmap", ({ detail }) => detail.result || failures++)');
  proxy.setOutage("down");
  await page.evaluate(() => splitmap.convert("headline", { kpi: "purchase", value: 20 }));

  for (const [index, seconds] of [1, 2, 4, 8, 16, 30, 30, 30, 30].entries()) {
    await eventually(() => page.evaluate("failures"), index + 1);
    await page.clock.runFor(seconds * 700);
    assert.equal(await page.evaluate("failures"), index + 1);
    if (index === 8) proxy.setOutage(undefined);
    await page.clock.runFor(seconds * 300);
  }

  await eventually(() => waiting(page), 0);
});

testWithServer("what has waited for over a week is dropped, and storage holds 500 events", async (t, server) => {
  const { page, proxy, site } = await prepare(t, server);
  proxy.setOutage("down");
  await page.clock.setFixedTime(Date.now() - 169 * HOUR);
  await page.goto(site);
  await page.evaluate(() => Array.from({ length: 600 }, () => splitmap.track("purchase")));
  assert.equal(await waiting(page), 500);
  await page.goto(`${site}/elsewhere`);

  await page.clock.setFixedTime(Date.now());
  proxy.setOutage(undefined);
  await page.goto(`${site}/cart`);

  await eventually(() => waiting(page), 0);
  assert.deepEqual(proxy.requests, []);
});

testWithServer("without the script, the snippet stores nothing unless there is consent", async (t, server) => {
  const { page, proxy, site } = await prepare(t, server, 'data-consent="false"');
  proxy.setOutage("down");
  await page.goto(site);
  await eventually(() => page.evaluate(HEADLINES), "Plain");
  await page.evaluate(() => splitmap.track("purchase"));
  assert.equal(await waiting(page), 0);

  await page.evaluate(() => splitmap.configure({ consent: true }));
  assert.notEqual(await waiting(page), 0);
  await page.evaluate(() => splitmap.configure({ consent: false }));
  assert.equal(await waiting(page), 0);
});

testWithServer("without the script, a withdrawal as text stops the snippet in other tabs too", async (t, server) => {
  const { page, proxy, site } = await prepare(t, server);
  proxy.setOutage("down");
  const other = await page.context().newPage();
  for (const tab of [page, other]) {
    await tab.goto(site);
    await eventually(() => tab.evaluate(HEADLINES), "Plain");
  }
  await page.evaluate(`new BroadcastChannel("${proxy.url}/events").onmessage = () => (window.heard = true); 0`);
  assert.notEqual(await waiting(page), 0);

  await other.evaluate('splitmap.configure({ consent: "false" })');

  await eventually(() => page.evaluate("window.heard"), true);
  for (const tab of [page, other]) await tab.evaluate(() => splitmap.track("purchase"));
  assert.equal(await waiting(page), 0);
});

for (const way of ["hash", "nonce"]) {
  testWithServer(`the snippet works under a content security policy, by ${way}`, async (t, server) => {
    const proxy = await startProxy(t, server.tracking);
    const { origin } = new URL(proxy.url);
    const hash = createHash("sha256").update(SNIPPET).digest("base64");
    const scripts = way === "hash" ? `'sha256-${hash}' ${origin}` : "'nonce-c2VjcmV0'";
    const policy = `default-src 'none'; script-src ${scripts}; connect-src ${origin}`;
    const html = `<!doctype html>${snippetTag(proxy.url, `${AS_U2} nonce="c2VjcmV0"`)}${HEADLINE}`;
    const site = await startSite(t, {
      "/": (_, response) => response.writeHead(200, { "content-type": "text/html", "content-security-policy": policy }).end(html),
    });
    const page = await openPage(t);
    /** @type {string[]} */
    const logged = [];
    page.on("console", (message) => logged.push(message.text()));
    const slow = holdRequest();
    proxy.faults.push(slow.fault);

    await page.goto(site);
    assert.equal(await page.evaluate(HEADLINES), "");
    slow.release();

    await eventually(() => page.evaluate(HEADLINES), "Bold");
    assert.deepEqual(logged, []);
  });
}
