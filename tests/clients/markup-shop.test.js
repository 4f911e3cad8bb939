// The example shop of `--demo`, and the dashboard's snippet, used as a newcomer would.

import assert from "node:assert/strict";
import { openPage } from "./harness/browser.js";
import { eventually, testWithServer } from "./harness/server.js";
import { startSite } from "./harness/site.js";
import { HEADLINE, createExperiment } from "./harness/tracker.js";

testWithServer(
  "the example shop moves the report that it links to, and says what became of a click",
  async (t, server) => {
    /** @param {import("playwright-core").BrowserContextOptions} [options] */
    async function enter(options) {
      const page = await openPage(t, options);
      await page.goto(`${server.tracking}/shop`);
      return page;
    }
    /** @param {import("playwright-core").Page} page @param {string} button @param {string} outcome */
    async function click(page, button, outcome) {
      await page.getByText(button).click();
      await page.locator("output", { hasText: outcome }).waitFor();
    }
    /** @param {import("playwright-core").Page} page */
    async function logIn(page) {
      await page.getByText("You are in an experiment").waitFor();
      await page.getByLabel("Any name").fill("ada");
      await page.getByRole("button", { name: "Log in" }).click();
    }
    const totals = () => server.totals("shop-headline", "revenue");

    const desk = await enter();
    await logIn(desk);
    await click(desk, "Add to cart", "Recorded “cart”");
    await click(desk, "Buy for", "Recorded “purchase”");
    const phone = await enter();
    await logIn(phone);
    await click(phone, "Buy for", "Recorded “purchase”");
    await eventually(totals, { participants: 1, converters: 1, sum: 29 });

    await Promise.all([desk.waitForEvent("load"), desk.getByText("Come back as a new visitor").click()]);
    await desk.getByText("You are in an experiment").waitFor();
    await click(desk, "Buy for", "Recorded “purchase”");
    await eventually(totals, { participants: 2, converters: 2, sum: 43.5 });

    await click(await enter({ userAgent: "Googlebot/2.1" }), "Buy for", "Nothing was recorded");
    await server.api("PATCH", "/experiments/shop-headline", { status: "paused" });
    await click(await enter(), "Buy for", "not part of the experiment");
    assert.deepEqual(await totals(), { participants: 2, converters: 2, sum: 43.5 });

    await desk.goto((await desk.getByRole("link").getAttribute("href")) ?? "");
    assert.match(await desk.title(), /shop-headline/);
    await server.stop();
    await click(phone, "Add to cart", "Not recorded yet");
  },
  { flags: ["--demo"], env: { SPLITMAP_TRACKING_TOKEN: "unknown to the shop" } },
);

testWithServer("the dashboard's requests put a participant and a value into the primary KPI", async (t, server) => {
  const revenue = { role: "primary", event: "order", metric: "value", where: { plan: ["pro"], seats: { gte: 5 } } };
  const alternatives = [{ name: "a" }, { name: "b" }];
  await server.api("POST", "/experiments", { name: "held", alternatives: [{ name: "out", weight: 9 }, { name: "in", weight: 1 }] });
  const rules = { traffic_fraction: 0.2, audience: { country: ["SE"] }, layer: "cart", layer_share: 0.2, holdout: "held" };
  await server.api("POST", "/experiments", { name: "rare", alternatives, ...rules, kpis: { cart: {}, revenue } });
  const page = await openPage(t);
  await page.goto(`${server.dashboard}/experiments/rare/`);

  for (const command of await page.locator(".steps pre").allTextContents()) await fetch(command.split("'")[1]);

  await eventually(() => server.totals("rare", "revenue"), { participants: 1, converters: 1, sum: 19.9 });
});

testWithServer("the dashboard's tag runs an experiment in a page", async (t, server) => {
  await createExperiment(server, "headline", ["plain", "bold"]);
  const page = await openPage(t);
  await page.goto(`${server.dashboard}/experiments/headline/`);
  const tag = await page.locator(".tracker-tag pre").textContent();

  await page.goto(await startSite(t, { "/": `<!doctype html>${tag}${HEADLINE}` }));

  await eventually(async () => (await server.totals("headline")).participants, 1);
});
