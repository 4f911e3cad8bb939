// A call to the tracker as data, so that the snippet can keep it until the script has loaded.

import { attempt, whenOpened } from "./support.js";

/**
 * @typedef {object} Call
 * @property {keyof Splitmap.Tracker | "interact"} method `interact` takes the `dataset` of a clicked element or sent form.
 * @property {any[]} args
 * @property {number} [time] When it was made, if not now.
 * @property {string} [eventId] For a call that gives none, so that running it twice counts once.
 * @property {string} [answer] The alternative that the snippet has already shown.
 * @property {boolean} [taken] Whether another page has recorded that answer's exposure.
 *
 * @typedef {object} Login What has become of a page's `clientId`.
 * @property {boolean} [identified] It came from `identify`, so later pages should know it even if there is no cookie yet.
 * @property {boolean} [linked] It has been the browser's user. Making it so again would undo a later login or logout.
 *
 * @typedef {Splitmap.Settings & Login} Settings
 *
 * @typedef {Call & { settings: Settings, key?: string, resolve?: (answer: unknown) => void }} KeptCall
 *   `key` is that of its copy in storage, and `resolve` answers a caller who still waits.
 *
 * @typedef {(call: Call) => unknown} Run
 *
 * @typedef {object} Handover What the snippet gives the tracker. Sites keep old snippets, so only add to it.
 * @property {Settings} settings Those from before the calls.
 * @property {KeptCall[]} calls Without those that another page has run, but for the answers that this one must keep.
 * @property {number} [time] Since when it has hidden experiments.
 *
 * @typedef {Splitmap.Tracker & { handOver?: (run: Run) => Handover }} Global
 */

/** Follows the endpoint in the storage keys of kept calls. */
export const CALLS = "-call";

const METHODS = /** @type {const} */ (["participate", "convert", "track", "identify", "reset", "configure"]);

/** The object that a page calls. @param {Run} run */
export function publicMethods(run) {
  /** @type {any} */
  const methods = {};
  for (const method of METHODS) {
    /** @param {any[]} args */
    methods[method] = (...args) => {
      const answer = whenOpened(() => attempt(() => run({ method, args })));
      if (method === "participate") return Promise.resolve(answer).then((name) => name ?? args[1]?.[0]);
    };
  }
  return /** @type {Global} */ (methods);
}
