// An experiment's whole life in a browser: from a draft to what was learned.

import assert from "node:assert/strict";
import { audit, openDashboard, sendTraffic } from "./harness/dashboard.js";
import { testWithServer } from "./harness/server.js";
import { follow, kpiRow, press, read, type, unfold } from "./harness/steps.js";

/** @typedef {import("playwright-core").Page} Page */
/** @typedef {import("./harness/server.js").Server} Server */

/** @type {(...names: string[]) => { name: string }[]} */
const named = (...names) => names.map((name) => ({ name }));

/** @type {(page: Page, action: string) => Promise<void>} */
async function ask(page, action) {
  await unfold(page, "More");
  await page.locator(".popover").getByRole("link", { name: `${action}…` }).click();
  await page.locator("main form .buttons").first().waitFor();
  await audit(page);
}

/**
 * The alternatives that forty clients get.
 * @param {Server} server
 * @param {string} query
 */
async function assignments(server, query) {
  const ask = async (/** @type {unknown} */ _, /** @type {number} */ id) => {
    const response = await fetch(`${server.tracking}/participate?client_id=c${id}&${query}`);
    return /** @type {{ alternative: { name: string } }} */ (await response.json()).alternative.name;
  };
  return Promise.all(Array.from({ length: 40 }, ask));
}

testWithServer("a draft is previewed and launched, and its mistyped audience is seen", async (t, server) => {
  await server.api("POST", "/experiments", { name: "q3", alternatives: named("held out", "rest"), unit: "account" });
  const first = { name: "first", alternatives: named("a", "b"), layer: "checkout", layer_share: 0.6, unit: "account" };
  await server.api("POST", "/experiments", first);
  const page = await openDashboard(t, server, { expected: /status of 409/ });

  await follow(page, "New experiment");
  await type(page, "Name", "x y");
  await type(page, "Alternative 2", "green");
  await type(kpiRow(page, 1), "KPI", "purchase");
  await press(page, "Narrow the audience");
  await type(page, "Attribute", "contry");
  await type(page, "Values", "SE, NO");
  await unfold(page, "Layer, holdout");
  await type(page, "Layer", "checkout");
  await type(page, "Layer share", "50");
  await type(page, "Holdout", "q3");
  await type(page, "Randomise by", "account");
  await press(page, "Save as a draft");
  assert.match(await read(page, "[role=alert]"), /has room for .*40%.* not 50%/);
  await audit(page);
  await type(page, "Layer share", "30");
  await press(page, "Save as a draft");
  assert.match(await read(page, ".checks"), /A primary KPI ?: yes .* A plan ?: no .* Events arriving ?: no/);

  await type(page, "The page that shows it", "https://shop.example/cart?step=2#top");
  await press(page, "Make the links");
  const link = page.locator(".previews a").last();
  assert.equal(await link.getAttribute("href"), "https://shop.example/cart?step=2&sixpack-force-x+y=green#top");
  await audit(page);
  await page.goto(`${server.dashboard}/experiments/x%20y/?page=javascript:alert(1)`);
  assert.equal(await link.count(), 0);

  await ask(page, "Launch");
  await press(page, "Launch");
  await assignments(server, "experiment=x+y&attr.country=SE&attr.account=1");
  await page.reload();
  assert.match(await read(page, ".notice.warn"), /“Audience” has turned away 40 requests/);
  assert.match(await read(page, ".catalogue"), /contry is one of SE, NO 40 requests turned away 40 by contry/);
  await audit(page);

  await follow(page, "checkout");
  assert.match(await read(page, ".card"), /checkout By account 10% free .* first Running 60% x y Running 30%/);
  await audit(page);
  await page.goto(`${server.dashboard}/experiments/q3/`);
  assert.match(await read(page, "main"), /A holdout for 1 experiment .* x y Still testing/);
  await ask(page, "Archive");
  assert.match(await read(page, ".notice.warn"), /^It is the holdout of “x y”. This ends it/);
});

testWithServer("an alternative is stopped, the test is reset and decided, and a copy follows", async (t, server) => {
  const exclude = { city: ["Paris, TX"] };
  await server.api("POST", "/experiments", { name: "x", alternatives: named("control", "green", "red"), exclude });
  await sendTraffic(server, "x", "control", { size: 200, buyers: 40 });
  await sendTraffic(server, "x", "green", { size: 200, buyers: 20 });
  await sendTraffic(server, "x", "red", { size: 200, buyers: 10 });
  const page = await openDashboard(t, server);
  await follow(page, "x");

  await ask(page, "Stop an alternative");
  await page.getByRole("radio", { name: "red" }).check();
  await press(page, "Stop an alternative");
  await follow(page, "Edit");
  await type(page, "Owner", "ada");
  await press(page, "Save");
  assert.match(await read(page, ".facts"), /Stopped: red .* ada/);

  /** @param {string} choice */
  const reset = async (choice) => {
    await ask(page, "Reset");
    if (choice) await page.getByRole("radio", { name: choice }).check();
    await press(page, "Reset");
    await page.getByText("The experiment was reset.").waitFor();
    return assignments(server, "experiment=x");
  };
  const kept = await reset("Keep each client's alternative");
  assert.deepEqual(await reset("Keep each client's alternative"), kept);
  assert.notDeepEqual(await reset(""), kept);

  await follow(page, "History");
  assert.match(await read(page, ".history"), /Stopped “red”/);
  await page.getByRole("link", { name: "The report as it stood" }).last().click();
  assert.match(await read(page, ".card"), /before the reset .* 600 participants .* green 2 20 of 200 -50\.0%/);
  await audit(page);

  await ask(page, "Pick a winner");
  await page.getByRole("radio", { name: "green" }).check();
  await type(page, "What we learned", "Urgency **backfires**");
  await press(page, "Pick a winner");
  assert.equal(await read(page, ".prose"), "Urgency backfires");
  await follow(page, "The report at the decision");
  assert.match(await read(page, ".card"), /40 participants/);

  await ask(page, "Copy into a new draft");
  await type(page, "Name", "next");
  await press(page, "Save as a draft");
  const copy = await server.api("GET", "/experiments/next");
  assert.deepEqual([copy.status, copy.owner, copy.exclude, copy.winner, copy.learned], ["draft", "ada", exclude, null, ""]);

  await follow(page, "Experiments");
  await page.getByRole("searchbox").fill("backfires");
  await press(page, "Search");
  assert.deepEqual(await page.locator(".experiments h2").allInnerTexts(), ["x"]);
  assert.match(await read(page, ".experiments"), /Learned: Urgency backfires/);
});
