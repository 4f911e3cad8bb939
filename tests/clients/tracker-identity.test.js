// Who the tracker takes a visitor for: cookies, logins, the hosts of a site, and consent.

import assert from "node:assert/strict";
import { openPage } from "./harness/browser.js";
import { eventually, testWithServer } from "./harness/server.js";
import { holdRequest } from "./harness/site.js";
import { createExperiment, onHost, plainTag, startTrackedSite } from "./harness/tracker.js";

/** @typedef {import("playwright-core").Page} Page */

const ID = "sixpack_client_id";
const ONE_PURCHASE = { participants: 1, converters: 1, sum: 20 };

/**
 * Opens a page of `www.shop.localhost` as a new visitor.
 * @param {import("node:test").TestContext} t
 * @param {import("./harness/server.js").Server} server
 */
async function visit(t, server, attributes = "", tag = plainTag) {
  await createExperiment(server, "button", ["red", "blue"]);
  const { proxy, site } = await startTrackedSite(t, server, { "/": "" }, { tag, attributes });
  const page = await openPage(t);
  await page.goto(onHost(site, "www.shop"));
  return { page, proxy, pay: onHost(site, "pay.shop") };
}

/** By SHA-1 of `button.ID`, u2 gets blue and u0 red. @param {Page} page */
const participate = (page) => page.evaluate(() => splitmap.participate("button", ["red", "blue"]));
/** @param {Page} page */
const buy = (page) => page.evaluate(() => splitmap.convert("button", { kpi: "purchase", value: 20 }));
/** As the site's server would, for the page's host alone. @param {Page} page @param {string} value */
const setCookie = (page, value) => page.context().addCookies([{ name: ID, value, url: page.url() }]);
/** @param {Page} page */
const cookies = async (page) => (await page.context().cookies()).map(({ name, value, domain }) => [name, value, domain]);

testWithServer("a visitor keeps their alternative after a reload, by Sixpack's cookie", async (t, server) => {
  const { page } = await visit(t, server);
  const first = await participate(page);
  await page.reload();

  assert.equal(await participate(page), first);
  assert.equal((await server.totals("button")).participants, 1);
  const [cookie, ...others] = await page.context().cookies();
  assert.deepEqual([cookie.name, cookie.path, others], [ID, "/", []]);
  assert.ok(cookie.expires > Date.now() / 1000 + 365 * 86_400, "the cookie lasts a year");
  const onServer = await fetch(`${server.tracking}/convert?experiment=button&client_id=${cookie.value}`);
  assert.equal((await onServer.json()).alternative.name, first);
});

for (const [value, id] of [["u2", "u2"], ["auth0%7C42", "auth0|42"], ['"ada@example.com"', "ada@example.com"], ["9%", "9%"]]) {
  testWithServer(`the cookie ${value} from the site's server is the client ${id} on every host`, async (t, server) => {
    const { page, proxy, pay } = await visit(t, server);
    await participate(page);
    await setCookie(page, value);
    await page.context().addCookies([{ name: `old_${ID}`, value: "u0", url: page.url() }]);

    for (const url of [page.url(), pay]) {
      await page.goto(url);
      await participate(page);
    }

    assert.deepEqual(proxy.requests.slice(1).map(([event]) => event.client_id), [id, id]);
  });
}

testWithServer("a visitor who sees the offer on one host and buys on another converts", async (t, server) => {
  const { page, pay } = await visit(t, server);
  await participate(page);

  await page.goto(pay);
  await buy(page);

  await eventually(() => server.totals("button", "purchase"), ONE_PURCHASE);
});

for (const [wanted, domain] of [["www.shop.localhost", ".www.shop.localhost"], ["example.com", ".shop.localhost"]]) {
  testWithServer(`with data-cookie-domain="${wanted}" the cookie is for ${domain}`, async (t, server) => {
    const { page } = await visit(t, server, `data-cookie-domain="${wanted}"`);

    await participate(page);

    assert.deepEqual((await page.context().cookies()).map((cookie) => cookie.domain), [domain]);
  });
}

testWithServer("Splitmap on the site's own domain sets the cookie itself", async (t, server) => {
  const { page } = await visit(t, server, "", (url) => plainTag(onHost(url, "ab.shop")));
  await page.context().addCookies([{ name: ID, value: "u2", domain: ".shop.localhost", path: "/", expires: Date.now() / 1000 + 600 }]);

  await participate(page);

  const daysLeft = async () => (await page.context().cookies()).map(({ expires }) => Math.round((expires - Date.now() / 1000) / 86_400));
  await eventually(daysLeft, [400]);
  assert.deepEqual(await cookies(page), [[ID, "u2", ".shop.localhost"]]);
});

for (const login of ['splitmap.identify("u0")', 'splitmap.configure({ clientId: "u0" })']) {
  testWithServer(`after ${login} a visitor is one person in one alternative`, async (t, server) => {
    const { page, pay } = await visit(t, server);
    await setCookie(page, "u2");
    assert.equal(await participate(page), "blue");

    await page.evaluate(login);
    assert.equal(await participate(page), "blue");
    await page.goto(pay);
    assert.equal(await participate(page), "blue");
    await buy(page);
    await fetch(`${server.tracking}/track?event=purchase&client_id=u0&value=5`);

    await eventually(() => server.totals("button", "purchase"), { participants: 1, converters: 1, sum: 25 });
  });
}

for (const change of ['splitmap.identify("bob")', 'splitmap.configure({ clientId: "bob" })', "splitmap.reset()"]) {
  testWithServer(`after ${change} the browser is another person's`, async (t, server) => {
    const { page } = await visit(t, server);
    await participate(page);
    await page.evaluate(() => splitmap.identify("ada"));
    await buy(page);
    await page.reload();

    await page.evaluate(change);
    await page.reload();
    await participate(page);
    await page.evaluate(() => splitmap.track("purchase", { value: 1 }));

    await eventually(() => server.totals("button", "purchase"), { participants: 2, converters: 2, sum: 21 });
  });
}

testWithServer("a user on a second device gets the alternative of the first", async (t, server) => {
  const { page } = await visit(t, server);
  await setCookie(page, "u2");
  await participate(page);
  await page.evaluate(() => splitmap.identify("u0"));
  await participate(page);
  const phone = await openPage(t);
  await phone.goto(page.url());

  await phone.evaluate(() => splitmap.identify("u0"));

  assert.equal(await participate(phone), "blue");
  assert.equal((await server.totals("button")).participants, 1);
});

testWithServer("a site that always gives its own id gets no cookie", async (t, server) => {
  const { page } = await visit(t, server, 'data-client-id="u2"');
  assert.equal(await participate(page), "blue");

  await page.evaluate(() => splitmap.configure({ clientId: "u0" }));

  assert.equal(await participate(page), "red");
  assert.equal((await server.totals("button")).participants, 2);
  assert.deepEqual(await cookies(page), []);
});

testWithServer("a placeholder for a user is nobody", async (t, server) => {
  const { page, proxy } = await visit(t, server, 'data-client-id="None"');
  await setCookie(page, "u2");

  await page.evaluate("splitmap.identify(undefined); splitmap.identify({}); splitmap.configure({ clientId: 0 })");

  assert.equal(await participate(page), "blue");
  assert.deepEqual(proxy.requests.flat().map((event) => event.client_id), ["u2"]);
});

testWithServer("a placeholder in the cookie is replaced", async (t, server) => {
  const { page } = await visit(t, server);
  await setCookie(page, "undefined");

  await participate(page);

  assert.equal((await server.totals("button")).participants, 1);
});

testWithServer("nothing is stored or sent until the visitor consents", async (t, server) => {
  const { page, proxy } = await visit(t, server, 'data-consent="false"');

  await page.evaluate(() => splitmap.identify("u2"));
  assert.equal(await participate(page), "red");
  await buy(page);
  assert.deepEqual(await page.context().storageState(), { cookies: [], origins: [] });

  await page.evaluate(() => splitmap.configure({ consent: true }));

  assert.equal(await participate(page), "blue");
  assert.deepEqual(new Set(proxy.requests.flat().map(({ type }) => type)), new Set(["identify", "participate"]));
});

testWithServer("withdrawing consent removes the cookies and all that waits", async (t, server) => {
  const { page, proxy } = await visit(t, server);
  await page.evaluate(() => splitmap.identify("u2"));
  await participate(page);
  proxy.faults.push(holdRequest().fault);
  await buy(page);
  const stored = async () => [(await cookies(page)).length, ...(await page.evaluate(() => [localStorage.length, sessionStorage.length]))];
  await eventually(stored, [2, 1, 1]);

  await page.evaluate(() => splitmap.configure({ consent: false }));

  assert.equal(await participate(page), "red");
  assert.deepEqual(await stored(), [0, 0, 0]);
});

for (const [attributes, call] of [
  ['data-consent="False"', ""],
  ['data-consent=""', ""],
  ["", 'splitmap.configure({ consent: "false" })'],
  ["", 'splitmap.configure({ consent: "0" })'],
]) {
  testWithServer(`${attributes || call} is no consent`, async (t, server) => {
    const { page, proxy } = await visit(t, server, `${attributes} data-client-id="u2"`);
    await page.evaluate(call);

    assert.equal(await participate(page), "red");
    await buy(page);
    assert.deepEqual(await page.context().storageState(), { cookies: [], origins: [] });

    await page.evaluate('splitmap.configure({ consent: "True" })');
    assert.equal(await participate(page), "blue");
    assert.deepEqual(proxy.requests.flat().map(({ type }) => type), ["participate"]);
  });
}

testWithServer("other tabs stop when consent is withdrawn, and go on as the same visitor when it is back", async (t, server) => {
  const { page, proxy } = await visit(t, server);
  await setCookie(page, "u2");
  assert.equal(await participate(page), "blue");
  const other = await page.context().newPage();
  await other.goto(page.url());

  await other.evaluate(() => splitmap.configure({ consent: false }));

  await eventually(() => page.evaluate(() => sessionStorage.length), 0);
  assert.equal(await participate(page), "red");
  await buy(page);
  assert.deepEqual(await page.context().storageState(), { cookies: [], origins: [] });

  await other.evaluate(() => splitmap.configure({ consent: true }));

  await eventually(() => participate(page), "blue");
  await buy(page);
  await eventually(() => server.totals("button", "purchase"), ONE_PURCHASE);
  assert.deepEqual(new Set(proxy.requests.flat().map((event) => event.client_id)), new Set(["u2"]));
});

testWithServer("consent in one tab starts no other that waits for its own", async (t, server) => {
  const { page } = await visit(t, server, 'data-consent="false" data-client-id="u2"');
  const other = await page.context().newPage();
  await other.goto(page.url());
  // Of a page's channels, the older gets a message first.
  await page.evaluate(`new BroadcastChannel(new URL("events", document.scripts[0].src).href).onmessage = () => (window.heard = true); 0`);

  await other.evaluate(() => splitmap.configure({ consent: true }));

  await eventually(() => page.evaluate("window.heard"), true);
  assert.equal(await participate(page), "red");
});

testWithServer("a visitor whose consent is confirmed on every page stays one", async (t, server) => {
  const { page } = await visit(t, server, 'data-consent="false"');

  for (const calls of ["", "", "splitmap.configure({ consent: false });"]) {
    await page.reload();
    await page.evaluate(`${calls} splitmap.configure({ consent: true })`);
    await participate(page);
  }

  assert.equal((await server.totals("button")).participants, 1);
});

for (const [meanwhile, sum] of [["", 21], ["splitmap.configure({ consent: false });", 1]]) {
  const outcome = meanwhile ? "is dropped if they withdraw" : "counts once consent is confirmed";
  testWithServer(`a returning visitor's purchase before the page knows of consent ${outcome}`, async (t, server) => {
    const { page } = await visit(t, server, 'data-consent="false"');
    await page.evaluate(() => splitmap.configure({ consent: true }));
    await participate(page);
    await page.reload();

    await buy(page);
    assert.equal(await page.evaluate(() => localStorage.length), 0);
    await page.evaluate(`${meanwhile} splitmap.configure({ consent: true }); splitmap.configure({ consent: true })`);
    await page.evaluate(() => splitmap.track("purchase", { value: 1 }));

    await eventually(() => page.evaluate(() => localStorage.length), 0);
    await eventually(() => server.totals("button", "purchase"), { participants: 1, converters: 1, sum });
  });
}
