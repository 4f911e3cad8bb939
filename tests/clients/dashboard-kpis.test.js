// From the events that arrive to a KPI, and from there to a result.

import assert from "node:assert/strict";
import { audit, openDashboard } from "./harness/dashboard.js";
import { testWithServer } from "./harness/server.js";
import { choose, follow, kpiRow, logIn, press, read, type, unfold } from "./harness/steps.js";

/** @typedef {import("./harness/server.js").Server} Server */

/** @type {(server: Server, path: string) => Promise<void>} */
async function call(server, path) {
  const response = await fetch(`${server.tracking}/${path}`);
  assert.equal(response.status, 200, await response.text());
}

testWithServer("two calls and one click give a result", async (t, server) => {
  await call(server, "participate?experiment=x&alternatives=a&alternatives=b&client_id=ada");
  await call(server, "track?client_id=ada&event=purchase&value=20");
  const page = await openDashboard(t, server);
  await follow(page, "x");
  await audit(page);
  await press(page, "purchase 1 event");
  assert.match(await read(page, ".scoreboard"), /purchase Primary .* 20 1 of 1/);
  assert.equal(await page.getByRole("heading", { name: "What should decide" }).count(), 0);
});

testWithServer("a KPI is made from an event, kept in the library and used in an experiment", async (t, server) => {
  await call(server, "track?client_id=ada&event=purchase&value=20&prop.plan=pro");
  await call(server, "track?client_id=ada&event=purchase&value=5&prop.plan=free");
  await call(server, "track?client_id=bo&event=view");
  const page = await openDashboard(t, server, { expected: /status of 4(00|12)/ });

  await call(server, "identify?client_id=ada&anonymous_id=phone");
  await page.goto(`${server.dashboard}/client?id=phone`);
  assert.match(await read(page, "main"), /linked to 1 other id.* purchase .* plan: pro 20 .*Erase/);
  await audit(page);

  await follow(page, "Events");
  assert.match(await read(page, "main"), /purchase plan 2 received (Just now|1 minute ago) .* view No properties 1 received/);
  assert.doesNotMatch(await page.content(), /\b(ada|pro)\b/);
  await audit(page);
  await follow(page, "Make a KPI of purchase");
  await type(page, "Name", "pro per view");
  await choose(page, "Judge on", "Ratio to another event");
  await press(page, "Filter by a property");
  await type(page, "Property", "plan");
  await type(page, "Values", "pro");
  await press(page, "Add to the library");
  assert.match(await read(page, "[role=alert]"), /^Not saved. Divided by: is required/);
  await type(page, "Divided by", "view");
  await audit(page);
  await press(page, "Add to the library");
  assert.match(await read(page, ".catalogue"), /pro per view .*Divided by: view Event: purchase Filter: plan is pro/);
  await audit(page);

  await follow(page, "Edit pro per view");
  const settings = { event: "purchase", where: { plan: ["pro"] }, metric: "ratio", per: "view" };
  await server.api("PUT", "/kpis/pro%20per%20view", { ...settings, description: "Theirs" });
  await type(page, "Window, in hours", "24");
  await press(page, "Save");
  assert.match(await read(page, ".catalogue"), /Theirs .*Window: 24 h/);

  await follow(page, "Experiments");
  await follow(page, "New experiment");
  await type(page, "Name", "x");
  await type(page, "Alternative 2", "green");
  await unfold(page, "Add from the library");
  await press(page, "pro per view");
  await press(page, "Add a KPI");
  await type(kpiRow(page, 2), "KPI", "latency");
  await choose(kpiRow(page, 2), "Judge on", "A percentile of the values");
  await type(kpiRow(page, 2), "Percentile", "95");
  await audit(page);
  await press(page, "Create the experiment");
  const { kpis } = await server.api("GET", "/experiments/x");
  const { event, where, metric, per, window_hours } = kpis["pro per view"];
  assert.deepEqual([{ event, where, metric, per }, window_hours, kpis.latency.quantile], [settings, 24, 0.95]);

  await follow(page, "KPIs");
  await follow(page, "Delete… pro per view");
  await press(page, "Delete");
  assert.match(await read(page, "main"), /^The KPI was deleted.*No KPIs in the library yet/);

  await call(server, "track?client_id=bo&event=50%25+veiw");
  await follow(page, "Events");
  await follow(page, "Delete… 50% veiw");
  await press(page, "Delete");
  assert.equal(await read(page, "[role=status]"), "The events were deleted.");
  assert.deepEqual(await page.locator(".catalogue h2").allInnerTexts(), ["purchase", "view"]);
});

testWithServer("the planner measures its baseline on the events that have arrived", async (t, server) => {
  /** @type {(event: string, people: number) => object[]} */
  const events = (event, people) => Array.from({ length: people }, (_, id) => ({ type: "track", event, client_id: `c${id}` }));
  const body = JSON.stringify([...events("visit", 400), ...events("cart", 200), ...events("purchase", 10)]);
  await fetch(`${server.tracking}/events`, { method: "POST", body });
  await server.api("PUT", "/kpis/orders", { event: "purchase" });
  const page = await openDashboard(t, server);
  await follow(page, "New experiment");
  await type(kpiRow(page, 1), "KPI", "orders");
  await choose(page, "Among people with", "cart");
  await type(page, "Smallest lift", "10");
  await press(page, "Measure the baseline from recent events");
  assert.match(await read(page, "[role=status]"), /on 200 people\..* from 5\.00% to 5\.50%, plan on 67,942 participants/);
});

testWithServer(
  "a read-only user sees events and KPIs, but no id, no property's value and no form",
  async (t, server) => {
    await call(server, "participate?experiment=x&alternatives=a&alternatives=b&client_id=lovelace");
    await call(server, "track?client_id=lovelace&event=purchase&prop.plan=platinum");
    await server.api("PUT", "/kpis/orders", { event: "purchase" });
    const page = await openDashboard(t, server);
    await logIn(page, "battery staple");
    for (const [link, text] of [["x", "1 participant"], ["Events", "plan"], ["KPIs", "orders"]]) {
      await follow(page, link);
      assert.ok((await read(page, "main")).includes(text), link);
      assert.doesNotMatch(await page.content(), /lovelace|platinum|Make a KPI|Delete|Edit/);
      assert.equal(await page.locator("main form[method=post]").count(), 0);
    }
  },
  { env: { SPLITMAP_PASSWORD: "correct horse", SPLITMAP_READ_ONLY_PASSWORD: "battery staple" } },
);
