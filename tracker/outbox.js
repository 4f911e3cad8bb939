// Keeps events until the server has answered them, and sends them in order. Each is safe to send twice.

import { endpoint, settings } from "./page.js";
import { clearStorage, load, newKey, remove, store, storedKeys, timeOf } from "./storage.js";
import { randomId, warn } from "./support.js";

/** @typedef {{ key: string, event: Splitmap.Event }} Entry */

/** The server takes no older event, and no more in one request. */
const OLDEST = 7 * 864e5;
const MOST_EVENTS = 1000;
const REQUEST_TIMEOUT = 20000;
const FIRST_DELAY = 1000;
const LONGEST_DELAY = 30000;

/** @type {Map<string, Splitmap.Event[]>} What storage did not take. */
const unstored = new Map();
/** @type {Set<string>} */
const underWay = new Set();
/** @type {Map<string, (result?: Splitmap.Result) => void>} */
const listeners = new Map();
let delay = FIRST_DELAY;
/** @type {ReturnType<typeof setTimeout> | undefined} */
let retry;

/** Other events count only after it, and a page waits for its answer. @param {Entry} entry */
const isExposure = (entry) => entry.event.type === "participate";

/**
 * Takes an optional field that the server refused out of an event, and says whether there was one.
 * @param {Splitmap.Event} event
 * @param {Splitmap.Result} [result]
 */
function repair(event, result) {
  if (result?.parameter === "event_id") return !!(event.event_id = randomId());
  const [, group, name] = result?.parameter?.match(/^(attr|pre|prop)\.(.*)/s) ?? [];
  const fields = Object(event[group]);
  return Object.hasOwn(fields, name) && delete fields[name];
}

/** @param {Entry[]} batch @returns {Promise<Splitmap.Result[]>} */
async function post(batch) {
  const events = batch.map(({ key, event }) => {
    const age = Math.floor((Date.now() - timeOf(key)) / 1000);
    return { ...event, age_seconds: age > 0 ? age : undefined };
  });
  // Plain text needs no preflight.
  const request = { method: "POST", body: JSON.stringify(events), signal: AbortSignal.timeout(REQUEST_TIMEOUT) };
  const send = () => fetch(endpoint, request);
  // `keepalive` outlives the page, but fails when other code has used up its quota.
  const response = await (batch.every(isExposure) ? send() : fetch(endpoint, { ...request, keepalive: true }).catch(send));
  return (await response.json()).results;
}

/** @param {string} key */
function drop(key) {
  unstored.delete(key);
  remove(key);
}

/** @param {string} key @param {Splitmap.Event} event */
function keep(key, event) {
  drop(key);
  if (!store(`${endpoint} `, key, [event]) && unstored.size < MOST_EVENTS) unstored.set(key, [event]);
}

/** Those of every tab and earlier page, oldest first. @returns {Entry[]} */
function waiting() {
  return [...storedKeys(`${endpoint} `), ...unstored.keys()].sort().flatMap((key) => {
    const events = unstored.get(key) ?? load(key);
    if (Array.isArray(events) && Date.now() - timeOf(key) < OLDEST) return events.map((event) => ({ key, event }));
    drop(key);
    return [];
  });
}

/** @param {Entry} entry @param {Splitmap.Result} [result] */
function announce({ key, event }, result) {
  listeners.get(key)?.(result);
  listeners.delete(key);
  dispatchEvent(new CustomEvent("splitmap", { detail: { event, result } }));
}

/** Drops what needs no further attempt, and plans one for the rest. @param {Entry[]} batch @param {Splitmap.Result[]} results */
function settle(batch, results) {
  let failed = false;
  let repaired = false;
  /** @type {Entry[]} */
  const done = [];
  batch.forEach((entry, index) => {
    const result = results[index]?.code < 500 ? results[index] : undefined;
    const refused = result && result.code >= 400;
    if (refused) warn(`${result.parameter}: ${result.detail}`);
    if (repair(entry.event, result)) {
      repaired = true;
      return keep(entry.key, entry.event);
    }
    // It may have been refused for want of an earlier event.
    if (!result || (refused && (failed || repaired))) failed = true;
    else done.push(entry);
    announce(entry, result);
  });
  for (const entry of done) if (!isExposure(entry)) drop(entry.key);
  // A slow request dates an exposure late. Sent again with what followed it, it gets its true time.
  const newest = waiting().filter((entry) => !isExposure(entry)).pop()?.key ?? "";
  for (const entry of done) if (entry.key > newest) drop(entry.key);

  if (failed || repaired || batch.length === MOST_EVENTS) {
    clearTimeout(retry);
    // The jitter spreads the tabs that wait for one server.
    retry = setTimeout(flush, failed && !repaired ? delay * (1 - Math.random() / 4) : 0);
  }
  delay = failed ? Math.min(delay * 2, LONGEST_DELAY) : FIRST_DELAY;
}

async function flush() {
  if (!settings.consent) return;
  // A request may overtake another, so each repeats the exposures that are still unanswered.
  const batch = waiting().filter((entry) => isExposure(entry) || !underWay.has(entry.key)).slice(0, MOST_EVENTS);
  if (batch.every((entry) => underWay.has(entry.key))) return;
  for (const entry of batch) underWay.add(entry.key);
  const results = await post(batch).catch(warn);
  for (const entry of batch) underWay.delete(entry.key);
  if (settings.consent) settle(batch, results ?? []);
}

/** Events of one moment share a request. */
export const flushSoon = () => queueMicrotask(flush);

/**
 * Gives the result of the first attempt, or nothing if that failed.
 * @param {Splitmap.Event} event
 * @returns {Promise<Splitmap.Result | undefined>}
 */
export function enqueue(event, time = Date.now()) {
  const key = newKey(endpoint, time);
  keep(key, event);
  flushSoon();
  return new Promise((resolve) => listeners.set(key, resolve));
}

export function clearOutbox() {
  unstored.clear();
  clearStorage(endpoint);
}
