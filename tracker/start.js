// The ES module's entry.

import { publicMethods } from "./calls.js";
import { install } from "./install.js";

/** @type {typeof import("./module.js").start} */
export function start(url, options) {
  // A server that renders the page has no visitor.
  if (!globalThis.document) return publicMethods(() => undefined);
  install(new URL(url.replace(/\/?$/, "/events"), document.baseURI), options);
  return window.splitmap;
}
