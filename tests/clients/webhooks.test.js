// Webhooks from two nodes, at a receiver that fails, hangs and recovers, checked by the Standard Webhooks library.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { python } from "./harness/python.js";
import { eventually, listen, startSplitmap } from "./harness/server.js";

/** @typedef {{ headers: import("node:http").IncomingHttpHeaders, body: string, answer: number | "none" }} Attempt */

const EXPERIMENT = "knapp “färg” <b>";
const newSecret = () => `whsec_${randomBytes(32).toString("base64")}`;

/**
 * Answers its first requests as `first` says, and then with 204.
 * @param {import("node:test").TestContext} t
 * @param {Attempt["answer"][]} first
 */
async function startReceiver(t, first) {
  /** @type {Attempt[]} */
  const attempts = [];
  const receiver = createServer(async (request, response) => {
    const body = await text(request);
    const answer = first[attempts.length] ?? 204;
    attempts.push({ headers: request.headers, body, answer });
    if (answer !== "none") response.writeHead(answer).end();
  });
  t.after(() => receiver.close().closeAllConnections());
  return { url: `http://127.0.0.1:${await listen(receiver)}/hook`, attempts };
}

/** One batch, in which 35 and 105 of 350 buy. */
function clearWin() {
  return Object.entries({ a: 35, b: 105 }).flatMap(([force, buyers]) =>
    Array.from({ length: 350 }, (_, index) => {
      const who = { experiment: EXPERIMENT, client_id: `${force}${index}` };
      const exposure = { type: "participate", ...who, force, record_force: true };
      return index < buyers ? [exposure, { type: "convert", ...who, kpi: "purchase" }] : [exposure];
    }).flat(),
  );
}

test("each webhook arrives signed and under one id, whichever node is left to send it", async (t) => {
  const { url, attempts } = await startReceiver(t, [500, "none"]);
  const secret = newSecret();
  const options = { flags: ["--webhook", url, "--watch-seconds", "1"], env: { SPLITMAP_WEBHOOK_SECRET: secret } };
  const first = await startSplitmap(t, "redis", options);
  const second = await startSplitmap(t, "redis", { ...options, beside: first });
  const taken = () => attempts.filter(({ answer }) => answer === 204).map(({ body }) => JSON.parse(body).type);

  await first.api("POST", "/experiments", { name: EXPERIMENT, alternatives: [{ name: "a" }, { name: "b" }] });
  await fetch(`${second.tracking}/events`, { method: "POST", body: JSON.stringify(clearWin()) });
  await eventually(() => [...new Set(taken())], ["experiment.changed", "recommendation.changed"]);
  await first.api("PATCH", `/experiments/${encodeURIComponent(EXPERIMENT)}`, { winner: "b" });
  await first.stop();
  const ids = () => new Set(attempts.map(({ headers }) => headers["webhook-id"]));
  await eventually(() => ids().size, 3);

  const [failed, hung, recovered] = attempts;
  for (const retry of [hung, recovered]) {
    assert.deepEqual([retry.headers["webhook-id"], retry.body], [failed.headers["webhook-id"], failed.body]);
  }
  assert.ok(Number(recovered.headers["webhook-timestamp"]) > Number(failed.headers["webhook-timestamp"]));
  assert.equal(new Set(attempts.map(({ body }) => body)).size, 3);

  const sent = JSON.stringify(attempts);
  const types = attempts.map(({ body }) => JSON.parse(body).type);
  assert.deepEqual(await python("verify_webhooks.py", secret, sent), types);
  assert.deepEqual(await python("verify_webhooks.py", newSecret(), sent), types.map(() => null));
});
