// Where the browsers are, and what they call themselves.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

/** Headless Chromium names itself as such, and Splitmap rightly takes that for a bot. */
export const USER_AGENT =
  "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36";

/** The path of a program that goes by any of these names. @param {string[]} names */
export function findProgram(...names) {
  const directories = (process.env.PATH ?? "").split(delimiter);
  const path = directories.flatMap((directory) => names.map((name) => join(directory, name))).find(existsSync);
  assert.ok(path, `these tests need ${names[0]} on PATH`);
  return path;
}
