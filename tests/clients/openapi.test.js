// Schemathesis sends what the OpenAPI document allows and what it forbids, and checks each answer against it.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ROOT, testOnEachStore } from "./harness/server.js";

// For a longer search, set these.
const EXAMPLES = process.env.SCHEMATHESIS_EXAMPLES ?? "10";
const SEED = process.env.SCHEMATHESIS_SEED ?? "1";

/**
 * Makes an experiment with traffic and a staged delivery, and gives the id of that version.
 * @param {import("./harness/server.js").Server} server
 */
async function fill(server) {
  for (let client = 0; client < 100; client++) {
    const who = `experiment=shop&client_id=${client}&datetime=2024-01-${10 + (client % 20)}`;
    const traits = `attr.country=${client % 3 ? "SE" : "NO"}&pre.spend=${client}`;
    await fetch(`${server.tracking}/participate?${who}&alternatives=a&alternatives=b&${traits}`);
    if (client % 2) await fetch(`${server.tracking}/convert?${who}&kpi=spend&value=${client}`);
  }
  assert.deepEqual(await server.totals("shop", "spend"), { participants: 100, converters: 50, sum: 2500 });
  const upload = `${server.dashboard}/api/v1/experiments/shop/deliveries?chunk=late&stage=true&client=id&kpi=spend`;
  await fetch(upload, { method: "POST", body: "id,spend\n4,10\n6,20\n" });
  return (await server.api("GET", "/experiments/shop/deliveries")).chunks[0].versions[0].id;
}

testOnEachStore("schemathesis finds no server error, and no answer that differs from the OpenAPI document", async (t, server) => {
  const env = { ...process.env, VERSION: await fill(server) };
  const cwd = mkdtempSync(join(tmpdir(), "schemathesis-"));
  t.after(() => rmSync(cwd, { recursive: true }));
  const options = ["--seed", SEED, "--max-examples", EXAMPLES];
  const config = ["--config-file", join(ROOT, "tests/clients/schemathesis.toml")];
  const program = join(ROOT, "target/venv/bin/schemathesis");
  const document = `${server.dashboard}/api/v1/openapi.json`;
  // The routes that reset and delete come last, so that the others meet data.
  for (const filter of ["--exclude-tag", "--include-tag"]) {
    const run = spawnSync(program, [...config, "run", document, ...options, filter, "Experiments"], { cwd, env });
    assert.equal(run.status, 0, `${run.error ?? ""}${run.stdout}${run.stderr}`);
    if (process.env.SCHEMATHESIS_EXAMPLES) t.diagnostic(`${run.stdout}`);
  }
});
