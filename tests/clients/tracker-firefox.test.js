// The tracker's main promises, in stock Firefox.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { after } from "node:test";
import { launchFirefox } from "./harness/puppeteer.js";
import { eventually, testWithServer } from "./harness/server.js";
import { AS_U2, HEADLINE, HEADLINES, SNIPPET, createExperiment, onHost, snippetTag, startTrackedSite } from "./harness/tracker.js";

const browser = await launchFirefox();
after(() => browser.close());

const MARKS = 'data-splitmap-track="purchase" data-splitmap-value="14.50"';
const ONE_PURCHASE = { participants: 1, converters: 1, sum: 14.5 };

/**
 * A new visitor, and a site with the headline at `/` and `cart` at `/cart`.
 * @param {import("node:test").TestContext} t
 * @param {import("./harness/server.js").Server} server
 * @param {string} cart
 * @param {Parameters<typeof startTrackedSite>[3]} [options]
 */
async function prepare(t, server, cart, options) {
  await createExperiment(server, "headline", ["plain", "bold"]);
  const { proxy, site } = await startTrackedSite(t, server, {
    "/": HEADLINE.replaceAll("<h1", '<h1 style="display:flex"'),
    "/cart": cart,
    "/accept": (_, response) => response.end("{}"),
    "/stay": (_, response) => response.writeHead(204).end(),
  }, options);
  const context = await browser.createBrowserContext();
  t.after(() => context.close());
  const page = await context.newPage();
  /** @param {string} text */
  const shows = (text) => eventually(() => page.evaluate(HEADLINES), text);
  const sent = () => eventually(() => page.evaluate(() => localStorage.length), 0);
  return { page, proxy, site, shows, sent };
}

testWithServer("Firefox shows the alternative under a policy by hash, also after a re-render", async (t, server) => {
  const hash = createHash("sha256").update(SNIPPET).digest("base64");
  const policy = `<meta http-equiv="content-security-policy" content="style-src 'none'; script-src 'sha256-${hash}' 'strict-dynamic'">`;
  const { page, site, shows } = await prepare(t, server, "", { tag: (url) => policy + snippetTag(url, AS_U2) });

  await page.goto(site);
  await shows("Bold");
  await page.$eval("div", (box, html) => (box.innerHTML = html), HEADLINE.replace(/<\/?div.*/g, ""));

  assert.equal(await page.evaluate(HEADLINES), "Bold");
});

testWithServer("Firefox shows control when Splitmap hangs", async (t, server) => {
  const { page, proxy, site, shows } = await prepare(t, server, "", { attributes: `${AS_U2} data-timeout=""` });
  proxy.setOutage("hung");

  await page.goto(site, { waitUntil: "domcontentloaded" });

  await shows("Plain");
  assert.equal(await page.evaluate(() => splitmap.participate("button", ["red", "blue"])), "red");
});

testWithServer("Firefox keeps an exposure and a purchase through an outage", async (t, server) => {
  const { page, proxy, site, shows } = await prepare(t, server, `<button ${MARKS}>Buy</button>`, { attributes: "" });
  proxy.setOutage("down");
  await page.goto(site);
  await shows("Plain");
  await page.goto(`${site}/cart`);
  await page.click("button");

  proxy.setOutage(undefined);

  await eventually(() => server.totals("headline", "purchase"), ONE_PURCHASE);
});

testWithServer("Firefox has one person across hosts and a login, and forgets them without consent", async (t, server) => {
  const options = { attributes: "", tag: (/** @type {string} */ url) => snippetTag(onHost(url, "ab.shop")) };
  const { page, site, sent } = await prepare(t, server, "", options);
  const participate = () => page.evaluate(() => splitmap.participate("headline", ["plain", "bold"]));
  await page.goto(onHost(site, "www.shop"));
  const first = await participate();

  await page.goto(`${onHost(site, "pay.shop")}/cart`);
  await page.evaluate(() => splitmap.identify("ada"));
  assert.equal(await participate(), first);
  await sent();
  await fetch(`${server.tracking}/track?event=purchase&client_id=ada&value=14.5`);
  await eventually(() => server.totals("headline", "purchase"), ONE_PURCHASE);

  await page.evaluate(() => splitmap.configure({ consent: false }));
  assert.deepEqual(await page.evaluate(() => [document.cookie, localStorage.length, sessionStorage.length]), ["", 0, 0]);
});

testWithServer("Firefox counts a double click, a middle click and a sent form once each", async (t, server) => {
  const cart = `<a href="/stay" ${MARKS}>Buy</a>
    <form ${MARKS} onsubmit="return false"><button id="stopped">Join</button></form>
    <form ${MARKS} onsubmit="fetch('/accept', { method: 'POST' }); return false"><button id="sent">Join</button></form>`;
  const { page, site, shows, sent } = await prepare(t, server, cart);
  const sum = async () => (await server.totals("headline", "purchase")).sum;
  await page.goto(site);
  await shows("Bold");
  await page.goto(`${site}/cart`);

  await page.click("#sent");
  await eventually(sum, 14.5);
  await page.click("#stopped");
  await page.click("a", { count: 2 });
  await sent();
  assert.equal(await sum(), 29);
  await page.click("a", { button: "middle" });
  await sent();
  assert.equal(await sum(), 43.5);
});
