// Segment's and RudderStack's own SDKs. Each tells the same story of one person on two devices.

import assert from "node:assert/strict";
import RudderAnalytics from "@rudderstack/rudder-sdk-node";
import { Analytics } from "@segment/analytics-node";
import { python } from "./harness/python.js";
import { testWithServer } from "./harness/server.js";

const TOKEN = "the-tracking-token";
const options = { env: { SPLITMAP_TRACKING_TOKEN: TOKEN } };
const KPI = "Order Completed";

/**
 * The two Node libraries take the same calls.
 * @param {Analytics | RudderAnalytics} analytics
 */
function tellStory(analytics) {
  analytics.page({ anonymousId: "phone", name: "Pricing" });
  analytics.track({ anonymousId: "phone", event: KPI, properties: { revenue: 1.5, plan: "pro" } });
  analytics.identify({ userId: "user-42", anonymousId: "phone", traits: { email: "ada@example.com" } });
  analytics.track({ userId: "user-42", event: KPI, properties: { revenue: 2, products: [{ sku: "a" }] } });
  analytics.alias({ previousId: "laptop", userId: "user-42" });
  analytics.track({ anonymousId: "laptop", event: KPI, properties: { value: 4 } });
  analytics.screen({ userId: "user-42", name: "Home" });
  analytics.group({ userId: "user-42", groupId: "acme" });
  analytics.track({ userId: "user-42", event: "Signed: Up", timestamp: new Date("2020-05-05T08:00:00Z") });
}

/** @type {Record<string, (host: string, writeKey: string) => Promise<unknown[]>>} Each gives its errors. */
const SDKS = {
  "segment-analytics-python": (host, writeKey) => python("segment_client.py", host, writeKey, "plain"),
  "segment-analytics-python with gzip": (host, writeKey) => python("segment_client.py", host, writeKey, "gzip"),
  "@segment/analytics-node": async (host, writeKey) => {
    const errors = [];
    const analytics = new Analytics({ writeKey, host });
    analytics.on("error", (error) => errors.push(error));
    tellStory(analytics);
    await analytics.closeAndFlush();
    return errors;
  },
  "@rudderstack/rudder-sdk-node": async (host, writeKey) => {
    const errors = [];
    const analytics = new RudderAnalytics(writeKey, { dataPlaneUrl: host, errorHandler: (error) => errors.push(error) });
    tellStory(analytics);
    await analytics.flush();
    return errors;
  },
};

for (const [sdk, send] of Object.entries(SDKS)) {
  for (const trusted of [true, false]) {
    const name = `${sdk} counts one person's orders, and ${trusted ? "can" : "cannot"} backdate an event`;
    testWithServer(
      name,
      async (t, server) => {
        const alternatives = [{ name: "a" }, { name: "b" }];
        await server.api("POST", "/experiments", { name: "checkout", alternatives, kpis: { [KPI]: {} } });
        await fetch(`${server.tracking}/participate?experiment=checkout&client_id=phone`);

        assert.deepEqual(await send(server.tracking, trusted ? TOKEN : "any-key"), []);

        assert.deepEqual(await server.totals("checkout", KPI), { participants: 1, converters: 1, sum: 7.5 });
        const { events } = await server.api("GET", "/events");
        const listed = Object.fromEntries(events.map(({ name, ...event }) => [name, event]));
        assert.deepEqual(listed[KPI].properties, ["plan", "revenue", "value"]);
        assert.deepEqual([listed.page.count, listed.screen.count], [1, 1]);
        assert.equal(listed["Signed_ Up"]?.last_seen, trusted ? "2020-05-05T08:00:00Z" : undefined);
      },
      options,
    );
  }
}
