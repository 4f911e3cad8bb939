// The dashboard's forms lose nothing: not to a colleague, a second click, an expired login or an outage.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { audit, openDashboard, sendTraffic } from "./harness/dashboard.js";
import { eventually, startSplitmap, testWithServer } from "./harness/server.js";
import { choose, enter, field, follow, kpiRow, logIn, press, read, type, unfold } from "./harness/steps.js";

/** @typedef {import("playwright-core").Page} Page */
/** @typedef {import("./harness/server.js").Server} Server */

const PHONE = { viewport: { width: 390, height: 800 } };

/** @type {(server: Server, more?: object) => Promise<unknown>} */
const create = (server, more) =>
  server.api("POST", "/experiments", { name: "x", alternatives: [{ name: "control" }, { name: "green" }], ...more });

/** @param {import("node:test").TestContext} t */
async function twoNodes(t) {
  const first = await startSplitmap(t, "redis");
  return [first, await startSplitmap(t, "redis", { beside: first })];
}

test("two editors on two nodes keep each other's changes, and are asked where they clash", async (t) => {
  const nodes = await twoNodes(t);
  await create(nodes[0], { tags: ["old", "kept"], kpis: { refund: {} } });
  const expected = /status of 412/;
  const ada = await openDashboard(t, nodes[0], { expected, backLoadsAnew: true });
  const bo = await openDashboard(t, nodes[1], { expected });
  const edit = () => Promise.all([ada, bo].map((page, node) => page.goto(`${nodes[node].dashboard}/experiments/x/edit`)));
  const saved = () => nodes[0].api("GET", "/experiments/x");

  await edit();
  await choose(ada, "Role", "Guardrail");
  await type(ada, "Tags", "kept, mobile");
  await press(ada, "Add an alternative");
  await type(ada, "Alternative 3", "red");
  await unfold(bo, "Window");
  await type(bo, "Window, in hours", "48");
  await type(bo, "Tags", "old, kept, q3");
  await press(ada, "Save");
  await press(bo, "Save");
  assert.equal(await read(bo, "[role=status]"), "Your changes were saved.");
  const { kpis, tags, alternatives } = await saved();
  assert.deepEqual([kpis.refund.role, kpis.refund.window_hours], ["guardrail", 48]);
  assert.deepEqual([tags, alternatives.length], [["kept", "mobile", "q3"], 3]);

  await edit();
  await type(ada, "Alternative 2", "teal");
  await type(ada, "Project", "shop");
  await press(ada, "Save");
  await press(bo, "Remove alternative 3");
  await type(bo, "Owner", "bo");
  await press(bo, "Save");
  assert.match(await read(bo, "[role=alert]"), /Alternatives theirs control, teal, red yours control, green /);
  assert.equal((await saved()).owner, null);
  await audit(bo);
  await press(bo, "Save");
  const settled = await saved();
  assert.deepEqual([settled.project, settled.owner, settled.alternatives.length], ["shop", "bo", 2]);

  await edit();
  await press(ada, "Remove KPI 1");
  await choose(bo, "Better is", "Lower");
  await press(bo, "Save");
  await press(ada, "Save");
  assert.match(await read(ada, "[role=alert]"), /KPI “refund” theirs changed yours removed/);
  assert.equal((await saved()).kpis.refund.direction, "lower");
  await press(ada, "Save");
  assert.deepEqual((await saved()).kpis, {});

  // Back may show the old page or fetch a new one, and neither may undo the colleague's change.
  for (const refetched of [false, true]) {
    await edit();
    await type(ada, "Owner", "ada");
    await press(ada, "Save");
    await nodes[1].api("PATCH", "/experiments/x", { owner: "cy", project: `${refetched}` });
    if (refetched) await (await ada.context().newCDPSession(ada)).send("Network.clearBrowserCache");
    await ada.goBack();
    await type(ada, "Description", `again ${refetched}`);
    await press(ada, "Save");
    const { owner, project } = await saved();
    assert.deepEqual([owner, project], ["cy", `${refetched}`]);
  }
});

test("a form that is sent twice, to two nodes at once, succeeds twice and is done once", async (t) => {
  const nodes = await twoNodes(t);
  const page = await openDashboard(t, nodes[0]);
  // The browser's own request follows both copies, as a second click does.
  await page.route("**/*", async (route) => {
    const request = route.request();
    if (request.method() === "POST") {
      const headers = { "content-type": request.headers()["content-type"] };
      const send = (/** @type {Server} */ node) =>
        fetch(request.url().replace(nodes[0].dashboard, node.dashboard), {
          method: "POST",
          headers,
          body: request.postData(),
          redirect: "manual",
        });
      statuses.push(...(await Promise.all(nodes.map(send))).map(({ status }) => status));
    }
    await route.continue();
  });
  /** @type {number[]} */
  const statuses = [];
  /** @type {(button: string, notice: string) => Promise<void>} */
  const succeed = async (button, notice) => {
    await press(page, button);
    assert.equal(await read(page, "[role=status]"), notice);
    assert.deepEqual(statuses.splice(0), [303, 303], button);
  };
  /** @param {string} action */
  const ask = async (action) => {
    await unfold(page, "More");
    await follow(page, `${action}…`);
  };

  await follow(page, "New experiment");
  await type(page, "Name", "x");
  await type(page, "Alternative 2", "green");
  await succeed("Create the experiment", "The experiment was created.");
  await follow(page, "Edit");
  await type(page, "Owner", "ada");
  await succeed("Save", "Your changes were saved.");
  await succeed("Pause", "The experiment was paused.");
  await ask("Reset");
  await succeed("Reset", "The experiment was reset.");
  await follow(page, "History");
  assert.equal(await page.getByRole("status").count(), 0);
  const titles = (await page.locator(".history h2").allInnerTexts()).map((title) => title.replace(/ by .*/, ""));
  assert.deepEqual(titles, ["Reset", "Paused", "Changed the settings", "Created"]);

  await fetch(`${nodes[0].tracking}/participate?experiment=x&client_id=private+visitor&attr.country=SE`);
  await page.goto(`${nodes[0].dashboard}/client?id=private+visitor`);
  await type(page, "country", "NO");
  await succeed("Correct", "The attributes were corrected.");
  await follow(page, "Erase…");
  await succeed("Erase", "The client was erased.");
  const remembered = execFileSync("redis-cli", ["-u", nodes[0].location, "hvals", "sxp:d:submission"], { encoding: "utf8" });
  assert.match(remembered, /was erased/);
  assert.doesNotMatch(remembered, /private|visitor/);

  await page.goto(`${nodes[0].dashboard}/experiments/x/`);
  await ask("Delete");
  await succeed("Delete", "The experiment was deleted.");
  // Routing turns the cache off, so the page would still be fetching its icon when the nodes stop.
  await page.close();
});

testWithServer("a real double click creates and deletes without a complaint", async (t, server) => {
  const page = await openDashboard(t, server);
  // A slow line keeps the old page in place for the second click.
  const network = await page.context().newCDPSession(page);
  await network.send("Network.enable");
  const slow = { offline: false, latency: 400, downloadThroughput: -1, uploadThroughput: -1 };
  await network.send("Network.emulateNetworkConditions", slow);
  let posts = 0;
  page.on("request", (request) => (posts += Number(request.method() === "POST")));
  /** @param {string} name */
  const doubleClick = async (name) => {
    await page.getByRole("button", { name, exact: true }).evaluate((/** @type {HTMLElement} */ button) => {
      button.click();
      setTimeout(() => button.click(), 150);
    });
    return read(page, "[role=status], [role=alert]");
  };

  await follow(page, "New experiment");
  await type(page, "Name", "x");
  await type(page, "Alternative 2", "green");
  assert.equal(await doubleClick("Create the experiment"), "The experiment was created.");
  await page.goto(`${server.dashboard}/experiments/x/actions/delete`);
  assert.equal(await doubleClick("Delete"), "The experiment was deleted.");
  assert.equal(posts, 4);
});

test("what was typed outlives an expired login and an outage of the store", async (t) => {
  const password = "correct horse";
  const server = await startSplitmap(t, "redis", { env: { SPLITMAP_PASSWORD: password } });
  await create(server);
  const page = await openDashboard(t, server, { expected: /status of (401|503)/ });
  await logIn(page, password);
  await follow(page, "x");
  await follow(page, "Edit");
  await type(page, "Description", "Two\nlines");
  await page.context().clearCookies();
  await press(page, "Save");
  await logIn(page, password);
  await press(page, "Send what you typed");
  assert.equal((await server.api("GET", "/experiments/x")).description, "Two\nlines");

  /** @param {string} button */
  const duringOutage = async (button) => {
    execFileSync("redis-cli", ["-u", server.location, "shutdown", "save"]);
    await press(page, button);
    await audit(page);
    await server.restartStore();
    await eventually(async () => (await server.api("GET", "/experiments/x")).name, "x");
  };
  await follow(page, "Edit");
  await type(page, "Owner", "ada");
  await duringOutage("Save");
  assert.match(await read(page, "[role=alert]"), /^Not saved/);
  await press(page, "Save");
  await unfold(page, "More");
  await follow(page, "Change traffic…");
  await type(page, "Share of new clients", "25");
  await duringOutage("Change traffic");
  await press(page, "Send the form again");
  const { owner, traffic_fraction } = await server.api("GET", "/experiments/x");
  assert.deepEqual([owner, traffic_fraction], ["ada", 0.25]);
});

testWithServer("a refusal stands beside its form, which keeps what was typed", async (t, server) => {
  await create(server, { timezone: "Asia/Tokyo" });
  await sendTraffic(server, "x", "green", { size: 4, buyers: 2 });
  await fetch(`${server.tracking}/convert?experiment=x&client_id=0+green&kpi=cart`);
  const page = await openDashboard(t, server, { expected: /status of 400/ });
  const long = "é".repeat(200);

  await follow(page, "x");
  await unfold(page, "Filter");
  await type(page, "First exposed from", "2026-03-05");
  await type(page, "Up to and including", "2026-03-02");
  await press(page, "Apply");
  assert.equal(await read(page, "form [role=alert]"), "First exposed from: must not be after “Up to and including”.");
  await type(page, "Up to and including", "2026-03-06");
  await type(page, "Value", long);
  await press(page, "Apply");
  assert.match(await read(page, "form [role=alert]"), /^Filter: the value must be at most 256 bytes/);
  assert.equal(await field(page, "Value").inputValue(), long);
  await audit(page);
  await type(page, "Value", "SE");
  await press(page, "Apply");
  assert.match(await read(page, ".filters"), /country is SE Exposed 2026-03-05 to 2026-03-06/);

  await page.goto(`${server.dashboard}/experiments/x/?kpi=purchas`);
  assert.match(await read(page, "[role=alert]"), /none called “purchas”; this experiment has “purchase” and “cart”/);
  await follow(page, "Funnel");
  await choose(page, "Step 2", "purchase");
  await press(page, "Show");
  assert.equal(await read(page, "[role=alert]"), "Steps: each KPI may appear only once.");
  assert.equal(await field(page, "Step 2").inputValue(), "purchase");

  await follow(page, "Clients");
  await type(page, "Client id", long);
  await press(page, "Look up");
  assert.match(await read(page, "[role=alert]"), /^Client id: must be at most/);
  await type(page, "Client id", " 1 green ");
  await press(page, "Look up");
  assert.match(await read(page, "main"), /since 2026-03-03 21:00:00, Asia\/Tokyo/);
  await type(page, "country", long);
  await press(page, "Correct");
  assert.match(await read(page, "[role=alert]"), /^Not corrected. Attribute “country”: must be at most/);
  assert.equal(await field(page, "country").inputValue(), long);
});

testWithServer("the planner guesses no unit, takes Enter, and shows its answer on a phone", async (t, server) => {
  const page = await openDashboard(t, server, PHONE);
  await follow(page, "New experiment");
  await type(page, "Name", "x");
  await type(page, "Alternative 2", "green");
  await type(kpiRow(page, 1), "KPI", "typo");
  await press(page, "Add a KPI");
  await kpiRow(page, 2).locator("input:focus").fill("revenue");
  await press(page, "Remove KPI 1");
  assert.equal(await field(kpiRow(page, 1), "KPI").inputValue(), "revenue");

  await type(page, "Baseline", "3.2");
  await type(page, "Smallest lift", "10");
  await enter(page, "Smallest lift");
  assert.equal(await read(page, "[role=alert]"), "Baseline: choose whether it is a rate or a value.");
  await choose(page, "Judge on", "Value per participant");
  await press(page, "Work out the size");
  assert.equal(await read(page, "[role=alert]"), "Baseline: a value needs its standard deviation.");
  await type(page, "Standard deviation", "16");
  await type(page, "Participants a day", "0");
  await enter(page, "Participants a day");
  assert.match(await read(page, "[role=alert]"), /^Participants a day: must be/);
  await type(page, "Participants a day", "");
  await enter(page, "Baseline");
  await enter(page, "Baseline");
  // 4 · (2.0803 + 0.8416)² · 16² / 0.32², by the textbook formula.
  assert.match(await read(page, "[role=status]"), /from 3\.20 to 3\.52, plan on 85,3\d\d participants/);
  assert.deepEqual((await server.api("GET", "/experiments")).experiments, []);
  await eventually(async () => {
    const [answer, bar] = await Promise.all(["[role=status]", ".submit"].map((part) => page.locator(part).boundingBox()));
    return Boolean(answer && bar && answer.y >= 0 && answer.y + answer.height <= bar.y);
  }, true);
  await audit(page);

  await type(page, "Owner", "ada");
  await enter(page, "Owner");
  assert.equal((await server.api("GET", "/experiments/x")).stopping, "planned");
});
