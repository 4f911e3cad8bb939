// Keys, logins and the audit log in real Chromium.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { openPage } from "./harness/browser.js";
import { audit, openDashboard, sendTraffic } from "./harness/dashboard.js";
import { testWithServer } from "./harness/server.js";

const PASSWORD = "open sesame";
const guarded = { env: { SPLITMAP_PASSWORD: PASSWORD } };
const CHECKOUT = { name: "checkout", alternatives: [{ name: "old" }, { name: "new" }] };

/**
 * @param {import("playwright-core").Page} page
 * @param {string} secret
 */
async function logIn(page, secret) {
  await page.getByLabel("Password or key").fill(secret);
  await page.getByRole("button", { name: "Log in" }).click();
}

testWithServer(
  "an administrator makes a key on a phone, sees what its holder did, and revokes it",
  async (t, server) => {
    await server.api("POST", "/experiments", CHECKOUT);
    const admin = await openDashboard(t, server, { viewport: { width: 390, height: 800 }, colorScheme: "dark" });
    await logIn(admin, PASSWORD);
    await admin.getByRole("link", { name: "Team" }).click();
    await admin.getByLabel("Name").fill("ada");
    await admin.getByLabel(/^write/).check();
    await admin.getByRole("button", { name: "Create key" }).dblclick();
    const key = await admin.locator("pre code").innerText();
    await audit(admin);

    const ada = await openDashboard(t, server);
    await logIn(ada, key);
    await ada.goto(`${server.dashboard}/experiments/checkout/actions/pause`);
    assert.equal(await ada.getByRole("link", { name: /^(Team|Clients)$/ }).count(), 0);
    await ada.getByRole("button", { name: "Pause" }).click();
    await ada.getByRole("link", { name: "History" }).click();
    await ada.getByText("by ada").waitFor();

    await admin.getByRole("link", { name: "Audit log" }).click();
    await admin.getByRole("heading", { name: "checkout: Edited by ada" }).waitFor();
    await audit(admin);
    await admin.getByRole("link", { name: "Keys" }).click();
    await admin.getByRole("link", { name: "Revoke ada" }).click();
    await admin.getByRole("button", { name: "Revoke" }).click();
    await admin.getByText("The key “ada” is revoked.").waitFor();
    await ada.reload();
    await ada.getByRole("heading", { name: "Log in" }).waitFor();
  },
  guarded,
);

testWithServer(
  "Back after Log out shows no client",
  async (t, server) => {
    await fetch(`${server.tracking}/participate?experiment=x&alternatives=a&alternatives=b&client_id=ada`);
    const page = await openDashboard(t, server);
    await logIn(page, PASSWORD);
    await page.goto(`${server.dashboard}/client?id=ada`);
    await page.getByRole("button", { name: "Log out" }).click();
    await page.waitForURL(/login$/);
    await page.goBack();
    await page.waitForURL(/login\?next=/);
  },
  guarded,
);

testWithServer("a saved report shows with its styles once the server is gone", async (t, server) => {
  await server.api("POST", "/experiments", CHECKOUT);
  await sendTraffic(server, "checkout", "old", { size: 350, buyers: 35 });
  await sendTraffic(server, "checkout", "new", { size: 350, buyers: 105 });
  const page = await openDashboard(t, server);
  await page.getByRole("link", { name: "checkout" }).click();
  const [download] = await Promise.all([page.waitForEvent("download"), page.getByText("Save as a page").click()]);
  const html = await readFile(await download.path(), "utf8");
  await server.stop();

  const saved = await openPage(t, { viewport: { width: 390, height: 800 } });
  await saved.setContent(html);
  await saved.getByRole("heading", { name: "Ship “new”" }).waitFor();
  assert.equal(await saved.locator("main").evaluate((main) => getComputedStyle(main).display), "grid");
  await audit(saved);
});
