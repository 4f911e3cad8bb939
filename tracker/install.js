// Puts the tracker together in a page.

import { hideBoxes, isParsing } from "./boxes.js";
import { CALLS, publicMethods } from "./calls.js";
import { followOtherTabs } from "./consent.js";
import { watchScriptedForms } from "./forms.js";
import { watchInteractions } from "./interactions.js";
import { refreshMarkup, render, watchMarkup } from "./markup.js";
import { createMethods } from "./methods.js";
import { clearOutbox, enqueue, flushSoon } from "./outbox.js";
import { endpoint, setEndpoint, settings } from "./page.js";
import { load, remove, storedKeys, timeOf } from "./storage.js";
import { attempt, whenOpened } from "./support.js";

/** @typedef {import("./calls.js").Run} Run */

const PREVIEW = "sixpack-force-";

/** @type {Splitmap.Event[]} Those made while the page is parsed. Its markup's exposures must go first. */
const held = [];

/** For `_all`, that of any experiment. @param {string} name */
function preview(name) {
  const parameters = [...new URLSearchParams(location.search)];
  return parameters.find(([key]) => (name === "_all" ? key.startsWith(PREVIEW) : key === PREVIEW + name))?.[1];
}

function release() {
  render();
  for (const event of held.splice(0)) if (settings.consent) enqueue(event);
}

/** @param {Splitmap.Event} event @param {number} [time] */
function record(event, time) {
  if (isParsing()) return held.push(event);
  // Markup may have been added in this very task. A call from the snippet sorts behind the markup by its time.
  if (!time) render();
  enqueue(event, time);
}

/** Acts on the settings as they are, and on what other pages did until a time. @param {Run} run @param {number} [time] */
const catchUp = (run, time) => run({ method: "configure", args: [], time });

/** @param {Run} run @param {import("./calls.js").KeptCall} call */
function runKept(run, call) {
  catchUp(run, call.time);
  const answer = run(call);
  call.resolve?.(answer);
}

/** Runs the calls of pages that never got the script, up to a time, and sends what waits. @param {number} [until] */
function resume(until) {
  for (const key of storedKeys(endpoint + CALLS).sort()) {
    if (until && timeOf(key) > until) break;
    const call = load(key);
    remove(key);
    attempt(() => runKept(createMethods({ record: enqueue, preview: () => undefined }, call.settings), call));
  }
  flushSoon();
}

const run = createMethods({ record, preview, resume, refresh: refreshMarkup }, settings);

/** @param {Partial<import("./calls.js").Handover>} [handover] */
function begin({ settings: initial, calls = [], time } = {}) {
  Object.assign(settings, initial);
  followOtherTabs(endpoint, settings, () => {
    // The cookies are the other tab's to remove, since it may have brought them back already.
    if (!settings.consent) clearOutbox();
    catchUp(run);
  });
  watchMarkup(run);
  for (const call of calls) if (call.key) remove(call.key);
  // Other pages' calls may lie before this one's, between them and after them.
  catchUp(run, time);
  for (const call of calls) runKept(run, call);
  catchUp(run);
  render(time);

  watchScriptedForms(watchInteractions(run));
  for (const type of ["readystatechange", "visibilitychange", "pagehide"]) addEventListener(type, release, true);
  addEventListener("online", flushSoon);
}

/** Defines `splitmap`, unless the page has it. @param {URL} events Splitmap's route. @param {Splitmap.Options} [options] */
export function install(events, options) {
  const handOver = /** @type {import("./calls.js").Global | undefined} */ (window.splitmap)?.handOver;
  if (Object.hasOwn(window, "splitmap") && !handOver) return;

  setEndpoint(events.href);
  Object.assign(settings, options);
  hideBoxes();
  window.splitmap = publicMethods(run);
  whenOpened(() => attempt(() => begin(handOver?.(run))));
}
