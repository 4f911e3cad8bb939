// Pages that Chromium loads ahead of a click.

import assert from "node:assert/strict";
import { after } from "node:test";
import { launchPrerenderingChromium } from "./harness/puppeteer.js";
import { eventually, testWithServer } from "./harness/server.js";
import { HEADLINE, HEADLINES, createExperiment, plainTag, snippetTag, startTrackedSite } from "./harness/tracker.js";

const browser = await launchPrerenderingChromium();
after(() => browser.close());

// Puppeteer cannot look into such a page, so it tells the site how it is.
const OFFER = `${HEADLINE}<script>
  splitmap.track("purchase", { value: 20 });
  setInterval(() => fetch("/state?" + [document.prerendering, localStorage.length, ${HEADLINES}]), 500);
</script>`;

for (const tag of [plainTag, snippetTag]) {
  testWithServer(`a prerendered page counts only once it is opened (${tag.name})`, async (t, server) => {
    await createExperiment(server, "headline", ["plain", "bold"]);
    /** @type {string | undefined} */
    let state;
    const { proxy, site } = await startTrackedSite(t, server, {
      "/": '<a href="/offer">Offer</a><script type="speculationrules">{"prerender": [{"urls": ["/offer"]}]}</script>',
      "/offer": OFFER,
      "/state": (request, response) => response.end((state = request.url)),
    }, { tag });
    const page = await browser.newPage();
    t.after(() => page.close());
    await page.goto(site);
    await eventually(() => state, "/state?true,0,");
    assert.deepEqual(proxy.requests, []);

    await page.click("a");

    await eventually(() => server.totals("headline", "purchase"), { participants: 1, converters: 1, sum: 20 });
    await eventually(() => state, "/state?false,0,Bold");
  });
}
