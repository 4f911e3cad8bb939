// Small helpers that the tracker and its snippet share.

/** @param {unknown} problem */
export const warn = (problem) => console.warn("splitmap:", problem);

/**
 * Runs an action, and turns its exception into a warning. Nothing may break the page around us.
 * @template T
 * @param {() => T} action
 */
export function attempt(action) {
  try {
    return action();
  } catch (error) {
    warn(error);
  }
}

export const randomId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/**
 * Runs an action now or, in a prerendered page, once the visitor opens it. Actions keep their order.
 * @template T
 * @param {() => T} action
 * @returns {T | Promise<T>}
 */
export function whenOpened(action) {
  if (!/** @type {{ prerendering?: boolean } | undefined} */ (globalThis.document)?.prerendering) return action();
  return new Promise((resolve) => document.addEventListener("prerenderingchange", () => resolve(action())));
}

/** @param {number} milliseconds @returns {Promise<undefined>} */
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, Math.min(milliseconds, 2e9)));

/** The first of some timeouts that makes sense, or else the default. @param {unknown[]} given */
export const timeoutOf = (...given) => given.map(Number).find((timeout) => timeout > 0) ?? 1000;
