// Makes what a page passes fit to send. A bad optional value is reported and left out.

import { warn } from "./support.js";

/** How scripts and templates spell "nobody". Taken for an id, one would merge many visitors, or many orders. */
const PLACEHOLDER = /^(|0|undefined|null|none|nil|nan|false|\[object \w+\])$/i;

/** @param {unknown} given */
export const idOf = (given) => (PLACEHOLDER.test(`${given}`.trim()) ? undefined : `${given}`);

/** @param {unknown} given */
export function numberOf(given) {
  const text = `${given ?? ""}`.trim();
  if (!text) return;
  if (Math.abs(+text) <= 1e15) return +text;
  warn(`value: ${text} is not a number such as 14.50`);
}

/** A copy that JSON can hold. @template T @param {T} value @returns {T} */
export const plainCopy = (value) =>
  JSON.parse(JSON.stringify(value, (_, field) => (typeof field === "bigint" ? `${field}` : field)));
