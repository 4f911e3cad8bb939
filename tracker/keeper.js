// The calls that the snippet keeps: in memory for its own page's script, and in storage in case that never comes.

import { CALLS } from "./calls.js";
import { clearStorage, load, newKey, store, storedKeys } from "./storage.js";
import { randomId } from "./support.js";
import { forget, storedId } from "./visitor.js";

/** @typedef {import("./calls.js").KeptCall} KeptCall */

const EVENTS = ["convert", "track", "interact"];

/** A user from `identify` is then in the cookies, which tell who it is. @param {KeptCall["settings"]} settings */
const afterLinking = (settings) => ({ ...settings, linked: true, clientId: settings.identified ? undefined : settings.clientId });

/**
 * @param {string} endpoint
 * @param {import("./calls.js").Settings} settings The page's, as they change.
 */
export function createKeeper(endpoint, settings) {
  /** @type {import("./calls.js").Handover} */
  const handover = { settings: { ...settings }, calls: [] };
  /** @type {KeptCall[]} Events of a returning visitor, which wait in memory for this page's word on consent. */
  const pending = [];

  /** @param {KeptCall} call */
  function save(call) {
    const key = newKey(endpoint + CALLS, Date.now());
    call.settings = settings.linked ? afterLinking(settings) : { ...settings };
    // A logout is kept however many others wait: without it, the next person would be taken for the last.
    const sharesRoomWith = call.method === "reset" ? key : endpoint;
    if (!store(sharesRoomWith, key, settings.consent ? call : { ...call, settings: {} })) return;
    call.key = key;
    // Whoever runs this call links the page's user, so no later one may.
    settings.linked = true;
  }

  /** @param {import("./calls.js").Call} call */
  function keep(call) {
    /** @type {KeptCall} */
    const kept = { ...call, time: call.time ?? Date.now(), eventId: randomId(), settings };
    handover.calls.push(kept);
    if (call.method === "reset") {
      pending.splice(0);
      // A logout only removes what is there, so it waits for no consent.
      if (settings.consent || storedId() || storedKeys(endpoint).length) save(kept);
    } else if (!settings.consent) {
      if (EVENTS.includes(call.method) && storedId()) pending.push(kept);
    } else if (!location.search.includes("sixpack-force-")) {
      [...pending.splice(0), kept].forEach(save);
    }
    return kept;
  }

  function withdraw() {
    pending.splice(0);
    // A logout goes with the rest of the storage, and must not be lost if consent comes back.
    if (storedKeys(endpoint + CALLS).some((key) => load(key)?.method === "reset")) forget();
    clearStorage(endpoint);
    settings.linked = false;
  }

  /**
   * Leaves out the calls that another page has taken from storage to run them, and keeps what they made of this page.
   * @param {(key: string) => boolean} isTaken
   */
  function dropTaken(isTaken) {
    const last = handover.calls.filter(({ key }) => key && isTaken(key)).pop();
    if (!last) return;
    const done = handover.calls.splice(0, handover.calls.indexOf(last) + 1);
    handover.settings = afterLinking(last.settings);
    // The page keeps what it has shown, and a caller who still waits needs an answer.
    const questions = done.filter((call) => call.method === "participate" && (call.key || call.taken || !call.answer));
    for (const call of questions) Object.assign(call, { key: undefined, taken: !!call.answer });
    handover.calls.unshift(...questions);
  }

  // That a key is gone proves little: this page's own code may have cleared the storage, as many do at logout.
  addEventListener("storage", (event) => dropTaken((key) => key === event.key));
  // A page in the back/forward cache may hear of nothing.
  addEventListener("pageshow", (event) => event.persisted && dropTaken((key) => !storedKeys(key).length));

  return { handover, keep, withdraw };
}
