// What waits in localStorage. Each item has a key of its own, so that tabs never overwrite one another.

import { attempt, randomId } from "./support.js";

const MOST_ITEMS = 500;
let sequence = 1e6;

/** Keys sort by time, and then in the order in which a page made them. @param {string} prefix @param {number} time */
export const newKey = (prefix, time) => `${prefix} ${time} ${sequence++}-${randomId()}`;

/** @param {string} key */
export const timeOf = (key) => +key.split(" ")[1];

/** @param {string} prefix @param {"localStorage" | "sessionStorage"} [storage] */
export const storedKeys = (prefix, storage = "localStorage") =>
  attempt(() => Object.keys(window[storage]).filter((key) => key.startsWith(prefix))) ?? [];

/** Says whether there was room. @param {string} prefix @param {string} key @param {unknown} item */
export const store = (prefix, key, item) =>
  storedKeys(prefix).length < MOST_ITEMS && attempt(() => (localStorage[key] = JSON.stringify(item)));

/** @param {string} key */
export const load = (key) => attempt(() => JSON.parse(localStorage[key]));

/** @param {string} key */
export const remove = (key) => attempt(() => localStorage.removeItem(key));

/** Removes all that is stored for a server. @param {string} endpoint */
export function clearStorage(endpoint) {
  for (const key of storedKeys(endpoint)) remove(key);
  for (const key of storedKeys(endpoint, "sessionStorage")) sessionStorage.removeItem(key);
}
