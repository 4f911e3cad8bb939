// Runs Python in the environment made from requirements.txt.

import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { ROOT } from "./server.js";

/**
 * Runs a script of tests/clients and gives the JSON that it prints.
 * @param {string} script
 * @param {string[]} args
 */
export async function python(script, ...args) {
  const interpreter = join(ROOT, "target/venv/bin/python");
  const { stdout } = await promisify(execFile)(interpreter, [join(ROOT, "tests/clients", script), ...args]);
  return JSON.parse(stdout);
}
