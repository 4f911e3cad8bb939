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

/** @param {import("./harness/server.js").Server} server */
async function fill(server) {
  for (let client = 0; client < 100; client++) {
    const who = `experiment=shop&client_id=${client}&datetime=2024-01-${10 + (client % 20)}`;
    await fetch(`${server.tracking}/participate?${who}&alternatives=a&alternatives=b&attr.country=${client % 3 ? "SE" : "NO"}&pre.spend=${client}`);
    if (client % 2) await fetch(`${server.tracking}/convert?${who}&kpi=spend&value=${client}`);
  }
  assert.deepEqual(await server.totals("shop", "spend"), { participants: 100, converters: 50, sum: 2500 });
}

testOnEachStore("schemathesis finds no server error, and no answer that differs from the OpenAPI document", async (t, server) => {
  await fill(server);
  const cwd = mkdtempSync(join(tmpdir(), "schemathesis-"));
  t.after(() => rmSync(cwd, { recursive: true }));
  const options = ["--seed", SEED, "--max-examples", EXAMPLES];
  const config = ["--config-file", join(ROOT, "tests/clients/schemathesis.toml")];
  const program = join(ROOT, "target/venv/bin/schemathesis");
  const run = spawnSync(program, [...config, "run", `${server.dashboard}/api/v1/openapi.json`, ...options], { cwd });
  assert.equal(run.status, 0, `${run.error ?? ""}${run.stdout}${run.stderr}`);
});
