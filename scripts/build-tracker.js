// Bundles tracker/. The server embeds the files in static/, so they are committed and it builds without Node.js.
// usage: node scripts/build-tracker.js [FOLDER], which writes only the files of that folder

import { createHash } from "node:crypto";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { minify } from "terser";

const ROOT = fileURLToPath(new URL("..", import.meta.url));
const BANNER = "// splitmap, MIT licence\n";
/** Properties that never leave a bundle: no page, storage, request or snippet sees them. */
const PRIVATE = /^(record|preview|resume|refresh|question|round|shown|form)$/;

/** @param {string} entry @param {"iife" | "esm"} format */
async function bundle(entry, format) {
  const entryPoints = [join(ROOT, "tracker", entry)];
  const options = { entryPoints, format, bundle: true, minify: true, mangleProps: PRIVATE };
  const { outputFiles } = await build({ ...options, write: false });
  // Terser takes a further twentieth off.
  const compress = { passes: 3, hoist_funs: true, unsafe_arrows: true, lhs_constants: false };
  const { code } = await minify(outputFiles[0].text, { ecma: 2020, module: format === "esm", compress });
  return String(code);
}

/** @param {string} snippet */
async function manualWith(snippet) {
  const manual = await readFile(join(ROOT, "docs/tracker.md"), "utf8");
  return manual
    .replace(/(?<=^<script data-src="[^"]*">).*(?=<\/script>$)/m, () => snippet)
    .replace(/(?<='sha256-)[^']*/, createHash("sha256").update(snippet).digest("base64"));
}

/** The text of each built file, by its path. */
export async function buildTracker() {
  // It goes between a script's tags as it is, since a content security policy names it by its hash.
  const snippet = await bundle("snippet.js", "iife");
  return {
    "static/splitmap.js": BANNER + (await bundle("tag.js", "iife")),
    "static/snippet.js": snippet,
    "docs/tracker.md": await manualWith(snippet),
    "dist/splitmap.js": BANNER + (await bundle("start.js", "esm")),
  };
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  for (const [path, text] of Object.entries(await buildTracker())) {
    if (!path.startsWith(process.argv[2] ?? "")) continue;
    await mkdir(dirname(join(ROOT, path)), { recursive: true });
    await writeFile(join(ROOT, path), text);
  }
}
