// The browser tracker's functions, in Chromium, on another site than Splitmap's.

import assert from "node:assert/strict";
import { openPage } from "./harness/browser.js";
import { eventually, testWithServer } from "./harness/server.js";
import { holdRequest, startProxy, startSite } from "./harness/site.js";
import { createExperiment } from "./harness/tracker.js";

/** @typedef {import("playwright-core").Page} Page */

// By SHA-1 of `button.u2`, client u2 gets blue, so red can only be the tracker falling back to control.
const AS_U2 = 'data-client-id="u2"';
// So that a busy machine is not taken for a slow server.
const PATIENT = 'data-timeout="30000"';

/**
 * Opens a page with the tracker, which reaches Splitmap through a proxy.
 * @param {import("node:test").TestContext} t
 * @param {import("./harness/server.js").Server} server
 * @param {string} [attributes] Of the script tag.
 */
async function visit(t, server, attributes = AS_U2) {
  const proxy = await startProxy(t, server.tracking);
  const html = `<!doctype html><script src="${proxy.url}/splitmap.js" ${attributes} ${PATIENT}></script>`;
  const site = await startSite(t, {
    "/": html,
    "/framed": '<!doctype html><iframe sandbox="allow-scripts" src="/"></iframe>',
    "/elsewhere": "<!doctype html>No tracker here",
  });
  const page = await openPage(t);
  await page.goto(site);
  return { page, proxy, site };
}

/** @param {Pick<Page, "evaluate">} page @param {Splitmap.Participation} [options] */
const participate = (page, options) =>
  page.evaluate((options) => splitmap.participate("button", ["red", "blue"], options), options);
/** @param {Pick<Page, "evaluate">} page */
const buy = (page) => page.evaluate(() => splitmap.convert("button", { kpi: "purchase", value: 20 }));
/** @param {Page} page */
const waiting = (page) => page.evaluate(() => localStorage.length);

const ONE_PURCHASE = { participants: 1, converters: 1, sum: 20 };

for (const [client, value, shown] of [["u0", "blue", "blue"], ["u2", "green", "red"], ["u2", "", "red"]]) {
  testWithServer(`a preview of "${value}" shows ${shown}, and records nothing in its experiment`, async (t, server) => {
    const { page, proxy, site } = await visit(t, server, `data-client-id="${client}"`);
    await participate(page);
    await page.goto(`${site}/?sixpack-force-button=${value}`);

    await buy(page);
    assert.equal(await participate(page), shown);
    await buy(page);
    await page.evaluate(async () => {
      await splitmap.participate("other", ["a", "b"]);
      splitmap.convert("_all", { kpi: "purchase", value: 1 });
      splitmap.track("purchase", { value: 1 });
      splitmap.convert("other", { kpi: "purchase", value: 20 });
    });

    await eventually(() => waiting(page), 0);
    assert.deepEqual(await server.totals("other", "purchase"), ONE_PURCHASE);
    assert.deepEqual(proxy.requests.flat().map(({ experiment }) => experiment), ["button", "other", "other"]);
  });
}

testWithServer("attributes, weights and the traffic fraction reach the experiment", async (t, server) => {
  const { page } = await visit(t, server);
  await page.evaluate(() => splitmap.configure({ attributes: { country: "SE", plan: "free" } }));

  const attributes = { plan: "pro", member: true, coupon: null };
  assert.equal(await participate(page, { attributes, weights: [1, 0], pre: { purchase: 5 } }), "red");
  await page.evaluate(() => splitmap.participate("rare", ["a", "b"], { trafficFraction: 1e-12 }));

  const segment = "segment=country:SE&segment=plan:pro&segment=member:true";
  assert.equal((await server.totals("button", "purchase", segment)).participants, 1);
  assert.equal((await server.totals("rare")).participants, 0);
});

testWithServer("a crawler that runs scripts is not counted", async (t, server) => {
  const { page, site } = await visit(t, server, 'data-client-id="u0"');
  await participate(page);
  const crawler = await openPage(t, { userAgent: "Mozilla/5.0 (compatible; Googlebot/2.1)" });
  await crawler.goto(site);
  await crawler.evaluate(() => splitmap.identify("u2"));

  assert.equal(await participate(crawler), "red");
  assert.equal((await server.totals("button")).participants, 1);
});

testWithServer("with the server down a visitor gets control, and the page runs on", async (t, server) => {
  const site = await startSite(t, { "/": `<script src="${server.tracking}/splitmap.js" ${AS_U2}></script>` });
  const page = await openPage(t);
  await page.goto(site);
  await server.stop();

  assert.equal(await participate(page, { timeout: 600_000 }), "red");
  await buy(page);
  assert.equal(await waiting(page), 2);
});

testWithServer("with a slow server a visitor gets control, and keeps it on that page", async (t, server) => {
  const { page, proxy } = await visit(t, server);
  const slow = holdRequest();
  proxy.faults.push(slow.fault);

  assert.equal(await participate(page, { timeout: 50 }), "red");
  slow.release();
  await eventually(async () => (await server.totals("button")).participants, 1);
  assert.equal(await participate(page), "red");
});

testWithServer("a refusal or a mistaken call warns in the console, and never throws", async (t, server) => {
  const { page } = await visit(t, server);
  const warning = page.waitForEvent("console", (message) => message.type() === "warning");

  assert.equal(await page.evaluate(() => splitmap.participate("a/b", ["red", "blue"])), "red");
  assert.match((await warning).text(), /must not hold/);
  await page.evaluate(`(async () => {
    await splitmap.participate();
    await splitmap.participate("button", "red", null);
    await splitmap.participate("button", ["red", "blue"], { attributes: { big: 1n } });
    splitmap.convert();
    splitmap.convert("button", null);
    splitmap.configure();
    splitmap.track();
    splitmap.track("purchase", { properties: { window } });
    splitmap.identify();
  })()`);
  await eventually(() => waiting(page), 0);
});

testWithServer("a conversion never overtakes its participation", async (t, server) => {
  const { page, proxy } = await visit(t, server);
  const slow = holdRequest();
  proxy.faults.push(slow.fault);
  const answer = participate(page);
  await eventually(() => proxy.requests.length, 1);

  await buy(page);

  await eventually(() => server.totals("button", "purchase"), ONE_PURCHASE);
  slow.release();
  assert.equal(await answer, "blue");
  assert.deepEqual(await server.totals("button", "purchase"), ONE_PURCHASE);
});

testWithServer("a conversion is retried with a participation that failed", async (t, server) => {
  const { page, proxy } = await visit(t, server);
  const headers = { "access-control-allow-origin": "*" };
  /** @param {number[]} codes */
  const answer = (...codes) => async () => Response.json({ results: codes.map((code) => ({ code })) }, { headers });
  proxy.faults.push(answer(503), async () => {}, async () => {}, answer(503, 400));
  assert.equal(await participate(page), "red");

  await buy(page);

  await eventually(() => waiting(page), 0);
  assert.deepEqual(await server.totals("button", "purchase"), ONE_PURCHASE);
});

testWithServer("the next visit sends a conversion with the participation that never arrived", async (t, server) => {
  const { page, proxy, site } = await visit(t, server);
  proxy.setOutage("down");
  await participate(page);
  await page.evaluate(() => splitmap.convert("_all", { kpi: "purchase", value: 20 }));
  await page.goto(`${site}/elsewhere`);
  assert.equal(await waiting(page), 2);

  proxy.setOutage(undefined);
  await page.goto(site);

  await eventually(() => waiting(page), 0);
  assert.deepEqual(await server.totals("button", "purchase"), ONE_PURCHASE);
});

testWithServer("a conversion whose answer is lost is sent again, and counts once", async (t, server) => {
  const { page, proxy } = await visit(t, server);
  await participate(page);
  proxy.faults.push(async (forward) => void (await forward()));

  await buy(page);

  await eventually(() => waiting(page), 0);
  assert.equal(proxy.requests.length, 3);
  assert.deepEqual(await server.totals("button", "purchase"), ONE_PURCHASE);
});

testWithServer("a conversion that the store could not take is sent again", async (t, server) => {
  const { page, proxy } = await visit(t, server);
  await participate(page);
  const headers = { "access-control-allow-origin": "*" };
  proxy.faults.push(async () => Response.json({ results: [{ status: "failed", code: 503 }] }, { headers }));

  await buy(page);

  await eventually(() => server.totals("button", "purchase"), ONE_PURCHASE);
});

testWithServer("a conversion that never arrived is sent by the next visit", async (t, server) => {
  const { page, proxy, site } = await visit(t, server);
  await participate(page);
  proxy.setOutage("down");
  await buy(page);
  await page.goto(`${site}/elsewhere`);
  assert.equal(await waiting(page), 1);

  proxy.setOutage(undefined);
  await page.goto(site);

  await eventually(() => waiting(page), 0);
  assert.deepEqual(await server.totals("button", "purchase"), ONE_PURCHASE);
});

testWithServer("two purchases count twice, unless they share an event id", async (t, server) => {
  const { page } = await visit(t, server);
  await participate(page);

  await buy(page);
  await buy(page);
  await page.evaluate(() => {
    splitmap.convert("button", { kpi: "purchase", value: 1, eventId: 1042 });
    splitmap.convert("button", { kpi: "purchase", value: 1, eventId: 1042 });
  });

  await eventually(() => waiting(page), 0);
  assert.equal((await server.totals("button", "purchase")).sum, 41);
});

testWithServer("with cookies and storage blocked a page still takes part and converts", async (t, server) => {
  const { page, proxy, site } = await visit(t, server, "");
  await page.goto(`${site}/framed`);
  const [, sandboxed] = page.frames();
  await assert.rejects(sandboxed.evaluate(() => document.cookie), /SecurityError/);
  await assert.rejects(sandboxed.evaluate(() => localStorage.length), /SecurityError/);

  await participate(sandboxed);
  proxy.faults.push(async () => {});
  await buy(sandboxed);

  await eventually(() => server.totals("button", "purchase"), ONE_PURCHASE);
});

testWithServer("a tracked event counts in each experiment that has a KPI for it", async (t, server) => {
  await createExperiment(server, "button", ["red", "blue"]);
  const kpis = { purchase: { where: { plan: ["pro"] } } };
  await server.api("POST", "/experiments", { name: "pro", alternatives: [{ name: "a" }, { name: "b" }], kpis });
  const { page } = await visit(t, server);

  await page.evaluate(() => {
    splitmap.participate("button", ["red", "blue"]);
    splitmap.participate("pro", ["a", "b"]);
    splitmap.track("purchase", { value: 5, properties: { plan: "free" } });
    splitmap.track("purchase", { value: "15", properties: { plan: "pro" } });
  });

  await eventually(() => server.totals("button", "purchase"), ONE_PURCHASE);
  assert.equal((await server.totals("pro", "purchase")).sum, 15);
});

testWithServer("a page whose keepalive quota is used up still takes part and converts", async (t, server) => {
  const { page, proxy } = await visit(t, server);
  proxy.faults.push(holdRequest().fault);
  const isFull = await page.evaluate((url) => {
    navigator.sendBeacon(url, "[]".padEnd(65_536));
    return !navigator.sendBeacon(url, "[]");
  }, `${proxy.url}/events`);
  assert.ok(isFull);
  await eventually(() => proxy.requests.length, 1);

  assert.equal(await participate(page), "blue");
  await buy(page);

  await eventually(() => server.totals("button", "purchase"), ONE_PURCHASE);
});

testWithServer("a timeout that is none leaves the default", async (t, server) => {
  const { page } = await visit(t, server);
  await page.clock.install({ time: 0 });
  await page.clock.pauseAt(Date.now());

  for (const [index, timeout] of ["undefined", "null", "NaN", "-1", "'soon'"].entries()) {
    await page.evaluate(`splitmap.configure({ timeout: ${timeout} })`);
    await page.evaluate(`window.answer = splitmap.participate("e${index}", ["a", "b"], { weights: [0, 1], timeout: ${timeout} }); 0`);
    assert.equal(await page.evaluate("answer"), "b", timeout);
  }
});

testWithServer("an attribute or event id that the server refuses is left out, and the event kept", async (t, server) => {
  const { page } = await visit(t, server);

  const answer = await page.evaluate(`(() => {
    const attributes = { country: "SE", address: { city: "Lund" }, note: "x".repeat(300), "a/b": 1, big: 1n };
    const answer = splitmap.participate("button", ["red", "blue"], { attributes, pre: { purchase: "14,50" } });
    splitmap.convert("button", { kpi: "purchase", value: 20, eventId: "x".repeat(300) });
    return answer;
  })()`);

  assert.equal(answer, "blue");
  await eventually(() => server.totals("button", "purchase", "segment=country:SE"), ONE_PURCHASE);
});

testWithServer(
  "a browser at an ignored address is not counted",
  async (t, server) => {
    await createExperiment(server, "button", ["red", "blue"]);
    const site = await startSite(t, { "/": `<script src="${server.tracking}/splitmap.js" ${AS_U2} ${PATIENT}></script>` });
    const page = await openPage(t);
    await page.goto(site);

    assert.equal(await participate(page), "red");
    await page.evaluate(() => splitmap.track("purchase"));

    await eventually(() => waiting(page), 0);
    assert.equal((await server.totals("button")).participants, 0);
    assert.deepEqual((await server.api("GET", "/events")).events, []);
  },
  { flags: ["--ignore-ip", "127.0.0.1"] },
);
