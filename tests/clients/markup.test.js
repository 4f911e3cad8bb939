// Experiments written as data attributes alone, and the example shop that is built of them.

import assert from "node:assert/strict";
import { createServer } from "node:http";
import { openPage } from "./harness/browser.js";
import { eventually, listen, testWithServer } from "./harness/server.js";
import { holdRequest, startProxy, startSite } from "./harness/site.js";

// By SHA-1 of `headline.u2`, client u2 gets bold.
const HEADLINE = `
  <div data-splitmap-experiment="headline">
    <h1 data-splitmap-alternative="plain">Plain</h1>
    <h1 data-splitmap-alternative="bold" hidden>Bold</h1>
  </div>`;

// Notes, just before each paint, which headlines can be seen.
const WATCH_FRAMES = `
  window.seen = new Set();
  (function watch() {
    const visible = [...document.querySelectorAll("h1")].filter((h) => h.checkVisibility({ visibilityProperty: true }));
    if (document.querySelector("h1")) seen.add(visible.map((h) => h.textContent).join());
    requestAnimationFrame(watch);
  })();`;

/**
 * @param {import("node:test").TestContext} t
 * @param {import("./harness/server.js").Server} server
 * @param {string} body
 */
async function prepare(t, server, body) {
  const proxy = await startProxy(t, server.tracking);
  const script = `<script src="${proxy.url}/splitmap.js" data-client-id="u2" data-timeout="30000"></script>`;
  const site = await startSite(t, {
    "/": `<!doctype html>${script}<body>${body}`,
    "/thanks": "<!doctype html>No tracker here",
  });
  return { page: await openPage(t), proxy, site };
}

/** @param {import("playwright-core").Page} page */
const headline = async (page) => (await page.locator("h1:visible").textContent()) ?? "";

testWithServer("only the visitor's alternative is ever painted", async (t, server) => {
  const { page, proxy, site } = await prepare(t, server, HEADLINE);
  const slow = holdRequest();
  proxy.faults.push(slow.fault);
  await page.addInitScript(WATCH_FRAMES);
  await page.goto(site);
  await page.waitForFunction("seen.size > 0");

  slow.release();

  await page.waitForFunction("seen.has('Bold')");
  assert.deepEqual(await page.evaluate("[...seen]"), ["", "Bold"]);
  assert.equal((await server.totals("headline")).participants, 1);
});

testWithServer("control shows when the request fails, or the script does not load", async (t, server) => {
  const { page, proxy, site } = await prepare(t, server, HEADLINE);
  proxy.faults.push(async () => {});
  await page.goto(site);
  assert.equal(await headline(page), "Plain");

  await server.stop();
  await page.reload();

  assert.equal(await page.evaluate("typeof splitmap"), "undefined");
  assert.equal(await headline(page), "Plain");
});

testWithServer("markup added later takes part, with one request for an experiment", async (t, server) => {
  const { page, proxy, site } = await prepare(t, server, "<style>h1 { display: flex }</style>");
  await page.goto(site);

  await page.evaluate((html) => document.body.insertAdjacentHTML("beforeend", html + html), HEADLINE);

  await eventually(() => page.locator("h1:visible").allTextContents(), ["Bold", "Bold"]);
  assert.equal(proxy.requests.length, 1);
});

testWithServer("a click on a link that leaves the page converts", async (t, server) => {
  const link = `<a href="/thanks" data-splitmap-convert="headline" data-splitmap-kpi="purchase"
    data-splitmap-value="19.50"><b>Buy</b></a>`;
  const { page, proxy, site } = await prepare(t, server, HEADLINE + link);
  await page.goto(site);
  await headline(page);
  const slow = holdRequest();
  proxy.faults.push(slow.fault);

  await page.getByText("Buy").click();
  await page.waitForURL("**/thanks");
  slow.release();

  const once = { participants: 1, converters: 1, sum: 19.5 };
  await eventually(() => server.totals("headline", "purchase"), once);
  await page.goto(site);
  await eventually(() => page.evaluate(() => localStorage.length), 0);
  assert.deepEqual(await server.totals("headline", "purchase"), once);
});

const BUY = 'splitmap.convert("headline", { value: 10 });';
const ONE_PURCHASE = { participants: 1, converters: 1, sum: 10 };

testWithServer("a conversion made while the page is parsed follows the markup's participation", async (t, server) => {
  const script = `<script>${BUY} splitmap.configure({}); window.stored = localStorage.length;</script>`;
  const { page, proxy, site } = await prepare(t, server, HEADLINE + script);

  await page.goto(site);

  assert.equal(await page.evaluate("stored"), 1);
  await eventually(() => page.evaluate(() => localStorage.length), 0);
  assert.deepEqual(await server.totals("headline"), ONE_PURCHASE);
  assert.deepEqual(proxy.requests.map(([first]) => first.type), ["participate", "participate"]);
});

testWithServer("a conversion made just after markup is added follows its participation", async (t, server) => {
  const { page, proxy, site } = await prepare(t, server, "");
  await page.goto(site);
  proxy.faults.push(async () => {});

  await page.evaluate(`document.body.innerHTML = ${JSON.stringify(HEADLINE)}; ${BUY}`);

  await eventually(() => page.evaluate(() => localStorage.length), 0);
  assert.deepEqual(await server.totals("headline"), ONE_PURCHASE);
  assert.deepEqual(new Set(proxy.requests.map(([first]) => first.type)), new Set(["participate"]));
});

testWithServer("a conversion is sent when the visitor leaves a page that is still parsed", async (t, server) => {
  await fetch(`${server.tracking}/participate?experiment=headline&alternatives=plain&alternatives=bold&client_id=u2`);
  const silent = createServer();
  t.after(() => silent.close().closeAllConnections());
  const stuck = `<script src="http://127.0.0.1:${await listen(silent)}/"></script>`;
  const { page, site } = await prepare(t, server, `<script>${BUY}</script>${stuck}`);
  await page.goto(site, { waitUntil: "commit" });
  await eventually(() => page.evaluate(() => [document.readyState, localStorage.length]), ["loading", 1]);

  await page.goto(`${site}/thanks`);

  await eventually(() => server.totals("headline"), ONE_PURCHASE);
});

testWithServer("one click on a label or its control converts once", async (t, server) => {
  /** @param {string} kpi */
  const converts = (kpi) => `data-splitmap-convert data-splitmap-kpi="${kpi}" data-splitmap-value="10"`;
  const labels = `
    <label ${converts("around")}><b>around</b><input type="checkbox"></label>
    <p ${converts("parent")}><label for="a"><b>parent</b></label><input id="a" type="checkbox"></p>
    <label><b>control</b><input type="checkbox" ${converts("control")}></label>
    <label for="b" ${converts("beside")}><b>beside</b></label><input id="b" type="checkbox">
    <label ${converts("disabled")}><b>disabled</b><input type="checkbox" disabled></label>
    <label ${converts("direct")}>Tick<input id="direct" type="checkbox"></label>`;
  const { page, site } = await prepare(t, server, HEADLINE + labels);
  await page.goto(site);
  await headline(page);
  const kpis = ["around", "parent", "control", "beside", "disabled"];

  for (const kpi of kpis) await page.getByText(kpi).click({ force: true });
  await page.locator("#direct").dblclick();

  await eventually(() => page.evaluate(() => localStorage.length), 0);
  for (const kpi of kpis) assert.deepEqual(await server.totals("headline", kpi), ONE_PURCHASE, kpi);
  assert.equal((await server.totals("headline", "direct")).sum, 20, "two clicks are two conversions");
});

testWithServer("a form converts when it is submitted, in every experiment if it names none", async (t, server) => {
  const form = `<form action="/thanks" data-splitmap-convert data-splitmap-value="1">
    <input required><button>Join</button></form>`;
  const { page, site } = await prepare(t, server, HEADLINE + form);
  await page.goto(site);
  await headline(page);
  await page.evaluate(() => splitmap.participate("button", ["red", "blue"]));

  await page.getByText("Join").click();
  await page.locator("input").fill("the empty form was not submitted");
  await page.getByText("Join").click();
  await page.waitForURL("**/thanks?");
  await page.goto(site);

  await eventually(() => page.evaluate(() => localStorage.length), 0);
  for (const experiment of ["headline", "button"]) {
    assert.deepEqual(await server.totals(experiment), { participants: 1, converters: 1, sum: 1 });
  }
});

testWithServer(
  "clicking in the example shop moves the report that it links to",
  async (t, server) => {
    const page = await openPage(t);
    await page.goto(`${server.tracking}/shop`);
    await headline(page);
    await page.getByText("Add to cart").click();
    await page.getByText("Buy for").click();
    await Promise.all([page.waitForEvent("load"), page.getByText("Come back as a new visitor").click()]);
    await headline(page);
    await page.getByText("Buy for").click();

    await eventually(() => server.totals("shop-headline", "purchase"), { participants: 2, converters: 2, sum: 29 });
    assert.equal((await server.totals("shop-headline", "cart")).converters, 1);
    await page.goto((await page.getByRole("link").getAttribute("href")) ?? "");
    assert.match(await page.title(), /shop-headline/);
  },
  { flags: ["--demo"], env: { SPLITMAP_TRACKING_TOKEN: "unknown to the shop" } },
);
