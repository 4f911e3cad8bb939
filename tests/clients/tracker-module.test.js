// The tracker's built files, and the package that `npm pack` makes, in a React app.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { copyFile, mkdir, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { promisify } from "node:util";
import { gzipSync } from "node:zlib";
import { build } from "esbuild";
import { buildTracker } from "../../scripts/build-tracker.js";
import { openPage } from "./harness/browser.js";
import { ROOT, eventually, testWithServer } from "./harness/server.js";
import { startSite } from "./harness/site.js";
import { HEADLINES, SNIPPET, WATCH_FRAMES, createExperiment } from "./harness/tracker.js";

const run = promisify(execFile);
const read = (/** @type {string[]} */ ...path) => readFile(join(...path), "utf8");

/** A user's project, with the package installed. */
const project = await mkdtemp(join(tmpdir(), "splitmap-app-"));
after(() => rm(project, { recursive: true }));
const installed = join(project, "node_modules/splitmap");
await mkdir(installed, { recursive: true });
const { stdout } = await run("npm", ["pack", "--silent", "--pack-destination", project], { cwd: ROOT });
await run("tar", ["-xzf", join(project, stdout.trim()), "-C", installed, "--strip-components=1"]);

test("the committed script and snippet are built from tracker/", async () => {
  const built = await buildTracker();

  for (const path of /** @type {const} */ (["static/splitmap.js", "static/snippet.js"])) {
    assert.ok((await read(ROOT, path)) === built[path], `${path} is out of date: run npm run build`);
  }
});

test("the manual has the snippet and its hash", async () => {
  const manual = await read(ROOT, "docs/tracker.md");

  assert.ok(manual.includes(`>${SNIPPET}</script>`), "run npm run build");
  assert.ok(manual.includes(`'sha256-${createHash("sha256").update(SNIPPET).digest("base64")}'`));
  assert.doesNotMatch(SNIPPET, /<\/script|<!--|\n|\{[{%#]|<[%?]/i, "HTML or a site's templates would change it");
});

test("the script and the module are under 5 KB gzipped, and the package needs no other", async () => {
  for (const text of [await read(ROOT, "static/splitmap.js"), await read(installed, "dist/splitmap.js")]) {
    assert.ok(gzipSync(text).length < 5000, `${gzipSync(text).length} bytes`);
  }
  const { dependencies, peerDependencies } = JSON.parse(await read(installed, "package.json"));
  assert.deepEqual([dependencies, peerDependencies], [undefined, undefined]);
});

test("the package has its types, and gives control where there is no browser", async () => {
  const program = `import { start } from "splitmap";
    /** @type {"red" | "blue"} */
    const colour = await start("/ab").participate("button", ["red", "blue"]);
    // @ts-expect-error An event needs a name.
    start("/ab").track();
    console.log(colour);`;
  await writeFile(join(project, "server.mjs"), program);

  const flags = ["--allowJs", "--checkJs", "--strict", "--noEmit", "--module", "nodenext", "server.mjs"];
  await run(join(ROOT, "node_modules/.bin/tsc"), flags, { cwd: project });
  assert.equal((await run(process.execPath, ["server.mjs"], { cwd: project })).stdout, "red\n");
});

testWithServer("a React app that re-renders, routes and logs in counts each person once", async (t, server) => {
  await createExperiment(server, "headline", ["plain", "bold"]);
  await createExperiment(server, "button", ["red", "blue"]);
  await copyFile(join(ROOT, "tests/clients/react-app/app.jsx"), join(project, "app.jsx"));
  const { outputFiles } = await build({
    entryPoints: [join(project, "app.jsx")],
    nodePaths: [join(ROOT, "node_modules")],
    bundle: true,
    jsx: "automatic",
    write: false,
  });
  const html = `<!doctype html><body data-splitmap-url="${server.tracking}"><div id="root"></div><script src="/app.js"></script>`;
  const site = await startSite(t, { "/": html, "/app.js": outputFiles[0].text });
  // By SHA-1, each user's own id would get another button or headline than their anonymous id.
  const people = [["u2", "bob"], ["u0", "ada"], ["u1", "cleo"], ["u3", "dan"]];

  for (const [anonymous, user] of people) {
    const page = await openPage(t);
    await page.context().addCookies([{ name: "sixpack_client_id", value: anonymous, url: site }]);
    await page.addInitScript(WATCH_FRAMES);
    await page.goto(site);
    const headline = await page.locator("h1:visible").textContent();
    await page.getByText("Render").click();
    await page.getByText("Cart").click();
    const colour = await page.locator("#buy").getAttribute("class");
    await page.locator("input").fill(user);
    await page.locator("input").press("Enter");
    await page.getByText("Offer").click();
    await eventually(() => page.evaluate(HEADLINES), headline);
    await page.getByText("Render").click();
    await page.getByText("Cart").click();
    await page.locator("#buy").click();

    await eventually(() => page.evaluate(() => localStorage.length), 0);
    assert.equal(await page.locator("#buy").getAttribute("class"), colour);
    assert.deepEqual(await page.evaluate("[...seen].filter(Boolean)"), [headline]);
  }

  for (const experiment of ["headline", "button"]) {
    assert.deepEqual(await server.totals(experiment, "purchase"), { participants: 4, converters: 4, sum: 80 });
  }
});
