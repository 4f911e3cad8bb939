// Experiments written as data attributes alone.

import assert from "node:assert/strict";
import { createServer } from "node:http";
import { openPage } from "./harness/browser.js";
import { eventually, listen, testWithServer } from "./harness/server.js";
import { holdRequest } from "./harness/site.js";
import { HEADLINE, HEADLINES, WATCH_FRAMES, plainTag, snippetTag, startTrackedSite } from "./harness/tracker.js";

/**
 * @param {import("node:test").TestContext} t
 * @param {import("./harness/server.js").Server} server
 * @param {string} body
 * @param {Parameters<typeof startTrackedSite>[3]} [options]
 */
async function prepare(t, server, body, options) {
  const { proxy, site } = await startTrackedSite(t, server, { "/": body }, { tag: plainTag, ...options });
  return { page: await openPage(t), proxy, site };
}

/** @param {import("playwright-core").Page} page */
const headline = async (page) => (await page.locator("h1:visible").textContent()) ?? "";

for (const tag of [plainTag, snippetTag]) {
  testWithServer(`only the visitor's alternative is ever painted (${tag.name})`, async (t, server) => {
    const { page, proxy, site } = await prepare(t, server, HEADLINE, { tag });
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
}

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

const BUY = 'splitmap.convert("headline", { value: 10 });';
const ONE_PURCHASE = { participants: 1, converters: 1, sum: 10 };

testWithServer("a conversion made while the page is parsed follows the markup's participation", async (t, server) => {
  const script = `<script>${BUY} splitmap.configure({});</script>`;
  const { page, proxy, site } = await prepare(t, server, script + HEADLINE);

  await page.goto(site);

  await eventually(() => server.totals("headline"), ONE_PURCHASE);
  assert.equal(proxy.requests[0][0].type, "participate");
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
  const { page, site } = await prepare(t, server, `<script>${BUY} window.bought = true</script>${stuck}`);
  await page.goto(site, { waitUntil: "commit" });
  await eventually(() => page.evaluate("[document.readyState, window.bought]"), ["loading", true]);

  await page.goto(`${site}/elsewhere`);

  await eventually(() => server.totals("headline"), ONE_PURCHASE);
});

testWithServer("an experiment shows while the rest of the page is still being parsed", async (t, server) => {
  const silent = createServer();
  t.after(() => silent.close().closeAllConnections());
  const stuck = `<script src="http://127.0.0.1:${await listen(silent)}/"></script>`;
  const { page, site } = await prepare(t, server, `<main>${HEADLINE}</main>${stuck}`);

  await page.goto(site, { waitUntil: "commit" });

  await eventually(() => page.evaluate(`[document.readyState, ${HEADLINES}]`), ["loading", "Bold"]);
});

testWithServer("an experiment inside an alternative counts only those who see it", async (t, server) => {
  /** @param {string} name */
  const inner = (name) => `<div data-splitmap-experiment="${name}">
    <p data-splitmap-alternative="a">${name}</p><p data-splitmap-alternative="b" hidden>${name}</p></div>`;
  const { page, proxy, site } = await prepare(t, server, `
    <div data-splitmap-experiment="headline">
      <div data-splitmap-alternative="plain">${inner("unseen")}</div>
      <div data-splitmap-alternative="bold" hidden>${inner("seen")}</div>
    </div>`);

  await page.goto(site);

  await eventually(() => page.locator("p:visible").allTextContents(), ["seen"]);
  assert.deepEqual(proxy.requests.flat().map(({ experiment }) => experiment), ["headline", "seen"]);
});

testWithServer("an alternative keeps its own display, and is hidden all the same", async (t, server) => {
  const { page, site } = await prepare(t, server, HEADLINE.replaceAll("<h1", '<h1 style="display:flex"'));

  await page.goto(site);

  assert.equal(await headline(page), "Bold");
  const styles = await page.locator("h1").evaluateAll((all) => all.map((h) => [h.style.display, getComputedStyle(h).display]));
  assert.deepEqual(styles, [["flex", "none"], ["flex", "flex"]]);
});

testWithServer("an alternative that is hidden by its style is shown", async (t, server) => {
  const { page, site } = await prepare(t, server, HEADLINE.replace("hidden", 'style="display:none"'));

  await page.goto(site);

  assert.equal(await headline(page), "Bold");
});

testWithServer("re-rendered markup never paints another alternative", async (t, server) => {
  const { page, proxy, site } = await prepare(t, server, HEADLINE);
  await page.goto(site);
  await headline(page);
  await page.evaluate(WATCH_FRAMES);
  const children = HEADLINE.replace(/<\/?div.*/g, "");
  const renderings = [
    `box.innerHTML = ${JSON.stringify(children)}`,
    `box.outerHTML = ${JSON.stringify(HEADLINE)}`,
    // What a library that patches the DOM to match the server's HTML does.
    "box.children[0].hidden = false; box.children[1].hidden = true; delete box.dataset.splitmapShown",
    `box.replaceChildren(); await frame(); box.innerHTML = ${JSON.stringify(children)}`,
  ];

  for (const rendering of renderings) {
    await page.evaluate(`(async (box, frame) => { ${rendering}; await frame(); await frame(); })(
      document.querySelector("div"), () => new Promise(requestAnimationFrame))`);
    assert.deepEqual(await page.evaluate(`[${HEADLINES}, ...seen]`), ["Bold", "Bold"], rendering);
  }
  assert.equal(proxy.requests.length, 1);
});

testWithServer("an alternative that the page closes stays closed", async (t, server) => {
  const { page, site } = await prepare(t, server, HEADLINE);
  await page.goto(site);

  await page.locator("h1:visible").evaluate((banner) => banner.toggleAttribute("hidden"));
  await page.evaluate(() => document.body.append("More"));

  assert.equal(await page.evaluate(HEADLINES), "");
});

testWithServer("markup enrols when consent comes late", async (t, server) => {
  const { page, proxy, site } = await prepare(t, server, HEADLINE, { attributes: 'data-consent="false" data-client-id="u2"' });
  await page.goto(site);
  assert.equal(await headline(page), "Plain");
  assert.deepEqual(proxy.requests, []);

  await page.evaluate(() => splitmap.configure({ consent: true }));

  await eventually(() => page.evaluate(HEADLINES), "Bold");
  assert.equal((await server.totals("headline")).participants, 1);
});
