// One visitor on several pages: old tabs, the Back button, and pages that the script reaches late or never.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { openPage } from "./harness/browser.js";
import { eventually, testWithServer } from "./harness/server.js";
import { startProxy, startSite } from "./harness/site.js";
import { HEADLINE, HEADLINES, createExperiment, plainTag, snippetTag } from "./harness/tracker.js";

/** @typedef {import("playwright-core").Page} Page */

const WAITING = 'data-consent="false"';
const YES = "splitmap.configure({ consent: true });";
const NO = "splitmap.configure({ consent: false });";
const LOGIN = 'splitmap.identify("ada");';
const LOGOUT = "splitmap.reset();";
const BUY = 'splitmap.track("purchase", { value: 20 });';
const ONE_PURCHASE = { participants: 1, converters: 1, sum: 20 };

/**
 * Two tabs of a visitor who has the cookie u2, on a site whose URLs say what each page holds.
 * @param {import("node:test").TestContext} t
 * @param {import("./harness/server.js").Server} server
 */
async function prepare(t, server, tag = snippetTag) {
  await createExperiment(server, "headline", ["plain", "bold"]);
  const proxy = await startProxy(t, server.tracking);
  const site = await startSite(t, {
    "/": (request, response) => {
      const { attributes, body } = Object.fromEntries(new URLSearchParams(request.url?.slice(1)));
      response.writeHead(200, { "content-type": "text/html" });
      response.end(`<!doctype html><link rel="icon" href="data:,">${tag(proxy.url, attributes)}<body>${body}`);
    },
  });
  const first = await openPage(t);
  const second = await first.context().newPage();
  await first.context().addCookies([{ name: "sixpack_client_id", value: "u2", url: site }]);
  const url = (attributes = "", body = "") => `${site}/?${new URLSearchParams({ attributes, body })}`;

  /** Opens a page, and waits for the script. @param {Page} tab */
  async function open(tab, attributes = "", body = "") {
    await tab.goto(url(attributes, body));
    await hasScript(tab);
  }

  /** Opens a page whose script hangs until the function that this gives is called. @param {Page} tab */
  async function openWithoutScript(tab, attributes = "", body = "") {
    /** @type {Promise<import("playwright-core").Route>} */
    const requested = new Promise((resolve) => tab.route("**/splitmap.js", resolve, { times: 1 }));
    await tab.goto(url(`${attributes} data-timeout="1"`, body), { waitUntil: "domcontentloaded" });
    const script = await requested;
    return () => script.continue().then(() => hasScript(tab));
  }

  /** Whom a tab's events go to now. An id that the tracker made up is "someone new". @param {Page} tab */
  async function who(tab) {
    const eventId = randomUUID();
    await tab.evaluate((eventId) => splitmap.track("probe", { eventId }), eventId);
    const sent = () => proxy.requests.flat().find((event) => event.event_id === eventId);
    await eventually(() => !!sent(), true);
    return `${sent()?.client_id}`.replace(/^[\d-]+$/, "someone new");
  }

  /** Waits until all that the tabs have made is in the report. @param {Page} tab */
  async function totals(tab) {
    await who(tab);
    await eventually(() => stored(tab), []);
    return server.totals("headline", "purchase");
  }

  return { first, second, proxy, url, open, openWithoutScript, who, totals };
}

/** @param {Page} tab */
const hasScript = (tab) => eventually(() => tab.evaluate('"handOver" in splitmap'), false);
/** @param {Page} tab @returns {Promise<string[]>} */
const stored = (tab) => tab.evaluate(() => Object.values(localStorage));

/**
 * Gives a function that waits until a tab has been told that all which is in storage now has left it.
 * @param {Page} tab
 */
async function watchStorage(tab) {
  await tab.evaluate(`window.keys = new Set(Object.keys(localStorage));
    addEventListener("storage", (event) => keys.delete(event.key))`);
  return () => eventually(() => tab.evaluate("keys.size"), 0);
}

for (const login of [LOGIN, 'splitmap.configure({ clientId: "ada" });']) {
  for (const answers of [[YES], [NO, YES]]) {
    const tool = answers.length > 1 ? "no and then yes" : "yes";
    testWithServer(`an old tab with ${login} follows a logout, under a consent tool that says ${tool}`, async (t, server) => {
      const { first, second, proxy, open, who } = await prepare(t, server, plainTag);
      await open(first, WAITING, `<script>${YES} ${login}</script>`);
      assert.equal(await who(first), "ada");
      // Of a page's channels, the older gets a message first.
      await first.evaluate(`window.heard = 0; new BroadcastChannel("${proxy.url}/events").onmessage = () => heard++; 0`);
      let said = 0;

      for (const [calls, expected] of [[LOGOUT, "someone new"], ['splitmap.identify("bob")', "bob"]]) {
        await open(second, WAITING, `<script>${calls}</script>`);
        await second.evaluate(answers.join(""));
        await eventually(() => first.evaluate("heard"), (said += answers.length));
        await first.evaluate(`${YES} splitmap.configure({ attributes: { plan: "pro" } })`);
        await eventually(() => first.evaluate("heard"), ++said);

        assert.deepEqual([await who(second), await who(first)], [expected, expected]);
      }

      await first.evaluate(login);
      assert.deepEqual([await who(first), await who(second)], ["ada", "ada"]);
    });
  }
}

testWithServer("an old tab whose user had no cookie does not claim a later visitor's", async (t, server) => {
  const { first, second, open, who } = await prepare(t, server);
  await first.context().clearCookies();
  await open(first, 'data-client-id="ada"');
  await open(second, "", `<script>${LOGOUT}</script>`);
  assert.equal(await who(second), "someone new");

  await first.evaluate(YES);

  assert.deepEqual([await who(second), await who(first)], ["someone new", "ada"]);
});

testWithServer("a tab in which consent was withdrawn does not bring its user back over another", async (t, server) => {
  const { first, second, open, who } = await prepare(t, server);
  await open(first);
  await first.evaluate(LOGIN + NO);
  await open(second, WAITING);
  await second.evaluate(`${YES} splitmap.identify("bob")`);
  await eventually(() => first.evaluate(() => document.cookie.includes("bob")), true);

  await first.evaluate(YES);

  assert.equal(await who(first), "bob");
});

for (const [attributes, login] of [["", LOGIN], ['data-client-id="ada"', ""]]) {
  testWithServer(`an old tab with ${attributes || login} and no script undoes no logout, nor once it has it`, async (t, server) => {
    const { first, second, open, openWithoutScript, who } = await prepare(t, server);
    const loadScript = await openWithoutScript(first, attributes, `<script>${login}</script>`);
    const taken = await watchStorage(first);
    await open(second);
    assert.equal(await who(second), "ada");
    await second.evaluate(LOGOUT);
    await taken();

    await first.evaluate(YES + BUY);
    const takenAgain = await watchStorage(first);
    await eventually(async () => (await stored(second)).length, 2);
    await open(second);
    assert.equal(await who(second), "someone new");

    await takenAgain();
    await loadScript();
    assert.equal(await who(second), "someone new");
  });
}

testWithServer("the calls of two tabs without the script run in the order in which they were made", async (t, server) => {
  const { first, second, proxy, openWithoutScript, who } = await prepare(t, server);
  const loadScript = await openWithoutScript(first, "", `<script>${LOGIN} ${BUY}</script>`);
  await openWithoutScript(second, "", `<script>${LOGOUT}</script>`);
  await eventually(async () => (await stored(first)).length, 3);

  await loadScript();

  assert.equal(await who(first), "someone new");
  assert.equal(proxy.requests.flat().find(({ event }) => event === "purchase")?.client_id, "ada");
});

testWithServer("a login that waits in storage does not undo a logout on a page that waits for consent", async (t, server) => {
  const { first, open, openWithoutScript, who } = await prepare(t, server);
  await openWithoutScript(first, "", `<script>${LOGIN}</script>`);
  await open(first, WAITING);

  await first.evaluate(LOGOUT + YES);

  assert.equal(await who(first), "someone new");
});

testWithServer("calls that another tab has run do not run again, and their page stays as it is", async (t, server) => {
  const { first, second, open, openWithoutScript, totals } = await prepare(t, server);
  const loadScript = await openWithoutScript(first, "", HEADLINE);
  await eventually(() => first.evaluate(HEADLINES), "Plain");
  await first.evaluate(BUY);
  const taken = await watchStorage(first);
  await open(second);
  assert.deepEqual(await totals(second), ONE_PURCHASE);
  await second.evaluate(LOGOUT);
  await taken();

  await loadScript();

  assert.deepEqual(await totals(first), ONE_PURCHASE);
  assert.equal(await first.evaluate(HEADLINES), "Plain");
});

testWithServer("a page whose calls another tab has run keeps their settings, and answers who waits", async (t, server) => {
  const { first, second, open, openWithoutScript, who, totals } = await prepare(t, server);
  await first.context().clearCookies();
  const loadScript = await openWithoutScript(first, WAITING);
  await first.evaluate(`splitmap.configure({ consent: true, clientId: "u2", timeout: 600000 });
    window.answer = splitmap.participate("headline", ["plain", "bold"]); 0`);
  const taken = await watchStorage(first);
  await open(second);
  await taken();
  await first.evaluate(BUY);

  await loadScript();

  assert.equal(await first.evaluate("answer"), "bold");
  assert.equal(await who(first), "u2");
  assert.deepEqual(await totals(first), ONE_PURCHASE);
});

testWithServer("calls that the next page has run do not run again after the Back button", async (t, server) => {
  const { first, proxy, url, totals } = await prepare(t, server);
  proxy.setOutage("down");
  await first.goto(url("", HEADLINE));
  await eventually(() => first.evaluate(HEADLINES), "Plain");
  await first.evaluate(`${BUY} window.isSamePage = true`);
  await first.goto(url());
  proxy.setOutage(undefined);
  await first.reload();
  await hasScript(first);
  assert.deepEqual(await totals(first), ONE_PURCHASE);
  await first.evaluate(`${LOGOUT} localStorage.clear()`);

  await first.goBack({ waitUntil: "commit" });

  await eventually(() => first.evaluate("window.isSamePage"), true);
  await hasScript(first);
  assert.deepEqual(await totals(first), ONE_PURCHASE);
});

for (const [what, before, after] of [
  ["the page clears its storage", "", "localStorage.clear()"],
  ["storage is blocked", 'Object.defineProperty(window, "localStorage", { get() { throw new Error("blocked"); } });', ""],
]) {
  testWithServer(`a call before the script has loaded still runs if ${what}`, async (t, server) => {
    const { first, openWithoutScript, who } = await prepare(t, server);
    const loadScript = await openWithoutScript(first);
    await first.evaluate(before + LOGOUT + after);

    await loadScript();

    assert.equal(await who(first), "someone new");
  });
}

for (const [what, calls] of [["comes later", LOGOUT + YES], ["never comes", LOGOUT], ["is refused and then given", LOGOUT + NO + YES]]) {
  testWithServer(`without the script, a logout holds on a page where consent ${what}`, async (t, server) => {
    const { first, open, openWithoutScript, who } = await prepare(t, server);
    await open(first, "", `<script>${LOGIN}</script>`);
    assert.equal(await who(first), "ada");

    await openWithoutScript(first, WAITING, `<script>${calls}</script>`);

    await open(first);
    assert.equal(await who(first), "someone new");
  });
}

testWithServer("without the script, a logout holds though 500 calls wait", async (t, server) => {
  const { first, open, openWithoutScript, who } = await prepare(t, server);
  await open(first, "", `<script>${LOGIN}</script>`);

  await openWithoutScript(first, "", `<script>for (let i = 0; i < 500; i++) ${BUY} ${LOGOUT}</script>`);

  await open(first);
  assert.equal(await who(first), "someone new");
});

testWithServer("a logout that waits in storage holds on a page whose consent tool says no and then yes", async (t, server) => {
  const { first, open, openWithoutScript, who } = await prepare(t, server);
  await open(first, "", `<script>${LOGIN}</script>`);
  await openWithoutScript(first, "", `<script>${LOGOUT}</script>`);
  await open(first, WAITING);

  await first.evaluate(NO + YES);

  assert.equal(await who(first), "someone new");
});

testWithServer("without consent, the snippet stores a logout with no id, and none for a new visitor", async (t, server) => {
  const { first, openWithoutScript } = await prepare(t, server);
  const calls = `<script>${LOGIN} splitmap.configure({ attributes: { name: "ada" } }); ${BUY} ${LOGOUT}</script>`;
  await openWithoutScript(first, WAITING, calls);
  const notes = (await stored(first)).map((text) => JSON.parse(text));
  assert.deepEqual(notes.map(({ method, args, settings }) => [method, args, settings]), [["reset", [], {}]]);

  await first.evaluate(() => localStorage.clear());
  await first.context().clearCookies();
  await openWithoutScript(first, WAITING, calls);

  assert.deepEqual(await stored(first), []);
});

for (const [visitor, meanwhile, sum] of [["returning", "", 20], ["returning", NO, 0], ["new", "", 0]]) {
  const outcome = `${sum ? "counts" : "is dropped"}${meanwhile && " if they withdraw"}`;
  testWithServer(`without the script, a ${visitor} visitor's login before consent holds, and a purchase ${outcome}`, async (t, server) => {
    const { first, open, openWithoutScript, who, totals } = await prepare(t, server);
    await fetch(`${server.tracking}/participate?experiment=headline&client_id=${visitor === "new" ? "ada" : "u2"}`);
    if (visitor === "new") await first.context().clearCookies();

    await openWithoutScript(first, WAITING, `<script>${LOGIN} ${BUY} ${meanwhile} ${YES}</script>`);

    await open(first);
    assert.equal(await who(first), "ada");
    assert.equal((await totals(first)).sum, sum);
  });
}
