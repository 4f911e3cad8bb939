// The dashboard, as a team uses it in a browser.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { audit, openDashboard, sendTraffic } from "./harness/dashboard.js";
import { startSplitmap, testOnEachStore, testWithServer } from "./harness/server.js";
import { brokenWords, enter, follow, kpiRow, logIn, press, read, type, unfold } from "./harness/steps.js";

/** @typedef {import("playwright-core").Page} Page */

const PASSWORDS = { SPLITMAP_PASSWORD: "correct horse", SPLITMAP_READ_ONLY_PASSWORD: "battery staple" };

/** @type {(page: Page, name: string) => Promise<void>} */
async function create(page, name) {
  await follow(page, "New experiment");
  await type(page, "Name", name);
  await type(page, "Alternative 2", "green");
  await press(page, "Create the experiment");
}

for (const flags of [[], ["--base-path", "/tools/ab"]]) {
  testWithServer(
    `a team logs in, creates, filters, exports and picks a winner at ${flags[1] ?? "/"}`,
    async (t, server) => {
      const page = await openDashboard(t, server, { expected: /status of 40[13]/ });
      await logIn(page, "wrong");
      await page.getByRole("alert").waitFor();
      await audit(page);
      await logIn(page, PASSWORDS.SPLITMAP_PASSWORD);
      await page.getByRole("heading", { name: "Start your first experiment" }).waitFor();
      await audit(page);

      await create(page, "buy button #2");
      assert.match(await read(page, ".advice"), /^Waiting for traffic/);
      await sendTraffic(server, "buy button #2", "control", { size: 400, buyers: 40 });
      await sendTraffic(server, "buy button #2", "green", { size: 400, buyers: 120 });
      await page.reload();
      assert.match(await read(page, ".advice"), /^Ship “green”/);
      assert.match(await read(page, ".scoreboard"), /green 6 120 of 400 \+200\.0%/);
      await audit(page);

      const segment = '=1+1, "€"';
      await unfold(page, "Filter");
      await type(page, "Value", segment);
      await type(page, "Up to and including", "2026-03-02");
      await audit(page);
      await press(page, "Apply");
      assert.deepEqual(Object.fromEntries(new URL(page.url()).searchParams), {
        to: "2026-03-02",
        segment: `country:${segment}`,
      });
      assert.match(await read(page, ".advice"), /^Exploratory view/);
      assert.match(await read(page, ".scoreboard"), /control 2 4 of 40 .* green 6 12 of 40 /);

      const [download] = await Promise.all([page.waitForEvent("download"), follow(page, "Export CSV")]);
      const csv = await readFile(await download.path(), "utf8");
      assert.match(csv, /control,.*\b40,4,/);
      assert.match(csv, /green,.*\b40,12,/);
      assert.doesNotMatch(csv, /\b400,/);

      await follow(page, `Remove the filter country is ${segment}`);
      await follow(page, "Remove the filter Exposed up to 2026-03-02");
      await follow(page, "Make it the winner");
      await audit(page);
      await press(page, "Pick a winner");
      assert.match(await read(page, ".advice"), /^“green” is the winner/);
      assert.equal((await server.api("GET", "/experiments/buy%20button%20%232")).winner, "green");

      await press(page, "Log out");
      await logIn(page, PASSWORDS.SPLITMAP_READ_ONLY_PASSWORD);
      await follow(page, "buy button #2");
      assert.deepEqual(await page.locator("form[method=post] button").allInnerTexts(), ["Log out"]);
      assert.equal(await page.getByRole("link", { name: "Edit" }).count(), 0);
    },
    { flags, env: PASSWORDS },
  );
}

testWithServer("an experiment is planned, ramped, paused and reset without JavaScript", async (t, server) => {
  const page = await openDashboard(t, server, { javaScriptEnabled: false });
  await follow(page, "New experiment");
  await type(page, "Name", "x");
  await type(page, "Description", "A **bold** idea\n\nfor a <button>");
  await type(page, "Alternative 2", "green");
  await press(page, "Add an alternative");
  await type(kpiRow(page, 1), "KPI", "purchase");
  await unfold(page, "Window");
  await type(page, "Cap", "99.9");
  await type(page, "Baseline", "5%");
  await type(page, "Smallest lift", "10");
  await type(page, "Participants a day", "10000");
  await press(page, "Work out the size");
  assert.match(await read(page, "[role=status]"), /plan on 67,942 participants \(7 days\).* 119,608 participants \(12 days\)/);
  await type(page, "Owner", "ada");
  await enter(page, "Owner");
  assert.equal(await read(page, ".prose"), "A bold idea for a <button>");

  await unfold(page, "More");
  await follow(page, "Change traffic…");
  await type(page, "Share of new clients", "1.1");
  await press(page, "Change traffic");
  await sendTraffic(server, "x", "green", { size: 2, buyers: 1 });
  await press(page, "Pause");
  const saved = await server.api("GET", "/experiments/x");
  assert.deepEqual(
    [saved.alternatives.length, saved.planned_size, saved.kpis.purchase.cap, saved.traffic_fraction, saved.status],
    [2, 67942, 0.999, 0.011, "paused"],
  );
  assert.equal(saved.stopping, "planned");

  await unfold(page, "More");
  await follow(page, "Reset…");
  assert.equal((await server.totals("x")).participants, 2);
  await press(page, "Reset");
  assert.match(await read(page, ".facts"), /^Running 0 participants 1\.1% of traffic/);
});

testWithServer("a client is looked up, corrected and erased", async (t, server) => {
  const page = await openDashboard(t, server);
  await create(page, "x");
  await sendTraffic(server, "x", "green", { size: 2, buyers: 2 });

  await follow(page, "Clients");
  await type(page, "Client id", "1 green");
  await press(page, "Look up");
  assert.match(await read(page, "main"), /green.*purchase.* 20/);
  await audit(page);
  await type(page, "country", "NO");
  await press(page, "Correct");
  assert.equal((await server.totals("x", "purchase", "segment=country:NO")).sum, 20);

  await follow(page, "Erase…");
  await press(page, "Erase");
  assert.match(await read(page, "main"), /No experiment knows this client/);
  assert.deepEqual(await server.totals("x", "purchase"), { participants: 2, converters: 2, sum: 40 });
});

testOnEachStore("a file is uploaded, corrected, compared and rolled back", async (t, server) => {
  const page = await openDashboard(t, server, { expected: /status of 400/ });
  /** @param {number} spend */
  const upload = async (spend) => {
    const buffer = Buffer.from(`user;group;spend\nada;control;0\nbo;green;${spend}\n`);
    await page.locator("[type=file]").setInputFiles({ name: "räkning.csv", mimeType: "text/csv", buffer });
    await press(page, "Continue");
  };
  const sum = async () => (await server.totals("x", "spend")).sum;

  await follow(page, "Import a file");
  await upload(10);
  await type(page, "Experiment", "x");
  await page.getByRole("radio", { name: "No, more will come" }).check();
  await type(page, "Control", "old");
  await press(page, "Upload");
  assert.match(await read(page, "[role=alert]"), /old.*control.*green/);
  await audit(page);
  await type(page, "Control", "");
  await press(page, "Upload");
  assert.equal(await sum(), 10);

  await follow(page, "Deliveries");
  await follow(page, "Upload a file");
  await upload(25);
  await page.getByLabel("Replace a chunk").selectOption("all");
  await press(page, "Upload");
  assert.match(await read(page, "main"), /räkning\.csv.* 25 now 10/);
  assert.equal(await sum(), 10);
  await audit(page);
  await press(page, "Activate");
  assert.equal(await sum(), 25);

  await audit(page);
  await page.getByRole("row", { name: "Inactive" }).getByRole("link").first().click();
  await press(page, "Activate");
  assert.equal(await sum(), 10);
});

test("every page of the demo is accessible, in the light at a desk and in the dark on a phone", async (t) => {
  const server = await startSplitmap(t, "embedded", { flags: ["--demo"] });
  const tabs = ["", "breakdown", "funnel", "timing", "deliveries", "history", "edit", "actions/delete"];
  const paths = ["", "events", "kpis", "new/kpi", "experiments/demo-pricing-page/", "experiments/demo-signup-popup/"];
  paths.push(...tabs.map((tab) => `experiments/demo-checkout/${tab}`));
  /** @type {import("playwright-core").BrowserContextOptions[]} */
  const screens = [{ colorScheme: "light" }, { colorScheme: "dark", viewport: { width: 390, height: 800 } }];
  for (const screen of screens) {
    const page = await openDashboard(t, server, screen);
    for (const path of paths) {
      await page.goto(`${server.dashboard}/${path}`);
      await audit(page);
      assert.deepEqual(await brokenWords(page), [], path);
    }
  }
});
