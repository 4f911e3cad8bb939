// A call to the tracker as data, so that the snippet can keep it until the script has loaded.

import { attempt, whenOpened } from "./support.js";

/**
 * @typedef {object} Call
 * @property {keyof Splitmap.Tracker | "interact"} method `interact` takes the `dataset` of a clicked element or sent form.
 * @property {any[]} args
 * @property {number} [time] When it was made, if not now.
 * @property {string} [eventId] For a call that gives none, so that running it twice counts once.
 * @property {string} [answer] The alternative that the snippet has already shown.
 *
 * @typedef {Call & { settings: Splitmap.Settings, key?: string, resolve?: (answer: unknown) => void }} KeptCall
 *   `key` is that of its copy in storage, and `resolve` answers a caller who still waits.
 *
 * @typedef {(call: Call) => unknown} Run
 *
 * @typedef {object} Handover What the snippet gives the tracker. Sites keep old snippets, so only add to it.
 * @property {Splitmap.Settings} settings Those of its tag.
 * @property {KeptCall[]} calls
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
    /** @param {unknown[]} args */
    methods[method] = (...args) => {
      const answer = whenOpened(() => attempt(() => run({ method, args })));
      if (method === "participate") return Promise.resolve(answer).then((name) => name ?? Object(args[1])[0]);
    };
  }
  return /** @type {Global} */ (methods);
}
