// Clicks and forms that convert by their data attributes.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { openPage } from "./harness/browser.js";
import { eventually, testWithServer } from "./harness/server.js";
import { holdRequest } from "./harness/site.js";
import { HEADLINE, HEADLINES, createExperiment, startTrackedSite } from "./harness/tracker.js";

const ONE_PURCHASE = { participants: 1, converters: 1, sum: 10 };

/**
 * Opens a page as a participant of `headline`.
 * @param {import("node:test").TestContext} t
 * @param {import("./harness/server.js").Server} server
 * @param {string} body
 */
async function visit(t, server, body) {
  const { proxy, site } = await startTrackedSite(t, server, {
    "/": HEADLINE + body,
    "/accept": (_, response) => response.end("{}"),
    "/refuse": (_, response) => response.writeHead(422).end("{}"),
    // A page that takes its time, so that a second click finds the link still there.
    "/slow": (_, response) => void sleep(500).then(() => response.writeHead(204).end()),
  });
  const page = await openPage(t);
  await page.goto(site);
  await eventually(() => page.evaluate(HEADLINES), "Bold");
  return { page, proxy, site };
}

testWithServer("a click on a link that leaves the page converts", async (t, server) => {
  const link = `<a href="/elsewhere" data-splitmap-convert="headline" data-splitmap-kpi="purchase"
    data-splitmap-value="19.50"><b>Buy</b></a>`;
  const { page, proxy, site } = await visit(t, server, link);
  const slow = holdRequest();
  proxy.faults.push(slow.fault);

  await page.getByText("Buy").click();
  await page.waitForURL("**/elsewhere");
  slow.release();

  const once = { participants: 1, converters: 1, sum: 19.5 };
  await eventually(() => server.totals("headline", "purchase"), once);
  await page.goto(site);
  await eventually(() => page.evaluate(() => localStorage.length), 0);
  assert.deepEqual(await server.totals("headline", "purchase"), once);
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
  const { page } = await visit(t, server, labels);
  const kpis = ["around", "parent", "control", "beside", "disabled"];

  for (const kpi of kpis) await page.getByText(kpi).click({ force: true });
  await page.locator("#direct").dblclick();

  await eventually(() => page.evaluate(() => localStorage.length), 0);
  for (const kpi of kpis) assert.deepEqual(await server.totals("headline", kpi), ONE_PURCHASE, kpi);
  assert.equal((await server.totals("headline", "direct")).sum, 10, "a double click is one conversion");
});

testWithServer("a form converts when it is submitted, in every experiment if it names none", async (t, server) => {
  const form = `<form action="/elsewhere" data-splitmap-convert data-splitmap-value="1">
    <input required><button>Join</button></form>`;
  const { page, site } = await visit(t, server, form);
  await page.evaluate(() => splitmap.participate("button", ["red", "blue"]));

  await page.getByText("Join").click();
  await page.locator("input").fill("the empty form was not submitted");
  await page.getByText("Join").click();
  await page.waitForURL("**/elsewhere?");
  await page.goto(site);

  await eventually(() => page.evaluate(() => localStorage.length), 0);
  for (const experiment of ["headline", "button"]) {
    assert.deepEqual(await server.totals(experiment), { participants: 1, converters: 1, sum: 1 });
  }
});

const LINK = `<a href="/slow" data-splitmap-convert="headline" data-splitmap-value="14.50">Buy</a>`;

for (const [how, options] of /** @type {const} */ ([["double", { clickCount: 2, delay: 20 }], ["middle", { button: "middle" }]])) {
  testWithServer(`a ${how} click on a link converts once`, async (t, server) => {
    const { page } = await visit(t, server, LINK);

    const { x = 0, y = 0 } = (await page.getByText("Buy").boundingBox()) ?? {};
    await page.mouse.click(x + 5, y + 5, options);

    await eventually(() => page.evaluate(() => localStorage.length), 0);
    assert.deepEqual(await server.totals("headline"), { participants: 1, converters: 1, sum: 14.5 });
  });
}

testWithServer("a double click converts once when the first click re-renders the button", async (t, server) => {
  const button = '<button data-splitmap-convert data-splitmap-value="10">Buy</button>';
  const { page } = await visit(t, server, `<div onclick="this.innerHTML = this.innerHTML">${button}</div>`);

  await page.getByText("Buy").dblclick({ delay: 40 });

  await eventually(() => page.evaluate(() => localStorage.length), 0);
  assert.deepEqual(await server.totals("headline"), ONE_PURCHASE);
});

testWithServer("separate clicks each convert, but no right click, and no middle click on a button", async (t, server) => {
  const { page } = await visit(t, server, `${LINK}<button data-splitmap-convert data-splitmap-value="5">Add</button>`);

  await page.getByText("Add").click();
  await page.getByText("Add").click({ button: "middle" });
  await page.getByText("Add").click();
  await page.getByText("Buy").click({ button: "right" });

  await eventually(() => page.evaluate(() => localStorage.length), 0);
  assert.deepEqual(await server.totals("headline"), ONE_PURCHASE);
});

testWithServer("an element tracks an event, once for its event id", async (t, server) => {
  await createExperiment(server, "headline", ["plain", "bold"]);
  const marks = 'data-splitmap-track="purchase" data-splitmap-value="10" data-splitmap-event-id="order-1"';
  const { page } = await visit(t, server, `<button ${marks}>Buy</button><button ${marks}>Again</button>`);

  await page.getByText("Buy").click();
  await page.getByText("Again").click();

  await eventually(() => page.evaluate(() => localStorage.length), 0);
  assert.deepEqual(await server.totals("headline", "purchase"), ONE_PURCHASE);
});

testWithServer("an empty KPI is the default, and a bad value is reported and left out", async (t, server) => {
  const { page } = await visit(t, server, '<b data-splitmap-convert data-splitmap-kpi="" data-splitmap-value="14,50">Buy</b>');
  const warning = page.waitForEvent("console", (message) => message.type() === "warning");

  await page.getByText("Buy").click();

  assert.match((await warning).text(), /14,50 is not a number/);
  await eventually(() => server.totals("headline"), { participants: 1, converters: 1, sum: 0 });
});

/** @param {string} handler What the page does after it has prevented the submit. */
const scriptedForm = (handler) => `<form action="/elsewhere" data-splitmap-convert="headline" data-splitmap-value="10"
  onsubmit="event.preventDefault(); ${handler}"><input name="email"><button>Join</button></form>`;

const SENT = {
  fetch: "fetch('/accept', { method: 'POST', body: this.email.value })",
  "fetch, and then leaves": "fetch('/accept', { method: 'POST' }).then(() => location.assign('/elsewhere'))",
  XMLHttpRequest: "const request = new XMLHttpRequest(); request.open('POST', '/accept'); request.send()",
  "fetch after a wait": "setTimeout(() => fetch('/accept', { method: 'POST', body: new FormData(this) }), 600)",
  "submit()": "this.sending ??= setTimeout(() => this.submit(), 600)",
};

for (const [how, handler] of Object.entries(SENT)) {
  testWithServer(`a form that the page sends by ${how} converts once`, async (t, server) => {
    const { page, site } = await visit(t, server, scriptedForm(handler));

    await page.getByText("Join").dblclick();

    await eventually(() => server.totals("headline"), ONE_PURCHASE);
    if (/leaves|submit/.test(how)) await page.getByText("No tracker here").waitFor();
    await page.goto(site);
    await eventually(() => page.evaluate(() => localStorage.length), 0);
    assert.deepEqual(await server.totals("headline"), ONE_PURCHASE);
  });
}

const STOPPED = {
  "its own validation": "new FormData(this); splitmap.track('invalid')",
  "validation that tells the site's analytics": "this.email.ariaInvalid = true; fetch('/accept').then((r) => r.text())",
  "the site's server": "fetch('/refuse', { method: 'POST' }).then((r) => r.text())",
};

for (const [what, handler] of Object.entries(STOPPED)) {
  testWithServer(`a form that is stopped by ${what} does not convert`, async (t, server) => {
    const { page } = await visit(t, server, scriptedForm(handler));

    await page.getByText("Join").click();
    // A request this much later is not the form's.
    await sleep(500);
    await page.evaluate(() => fetch("/accept").then((response) => response.text()));
    await page.reload();
    await page.evaluate(() => splitmap.convert("headline", { value: 10 }));

    await eventually(() => page.evaluate(() => localStorage.length), 0);
    await eventually(() => server.totals("headline"), ONE_PURCHASE);
  });
}
