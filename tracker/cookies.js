// Cookies for a whole site. Where they are blocked, they last for the page.

import { settings } from "./page.js";
import { attempt } from "./support.js";

/** 400 days, the most that browsers allow. */
const LIFETIME = 34560000;
const PROBE = "splitmap_probe";

/** @type {Map<string, string>} */
const blocked = new Map();
/** @type {string | undefined} */
let chosen;

/** Of several with one name, it gives the newest, which browsers list last. @param {string} name */
function read(name) {
  const pair = attempt(() => document.cookie.split("; ").filter((cookie) => cookie.startsWith(`${name}=`)).pop());
  // Python quotes a value that holds special characters, and PHP escapes it.
  const value = pair?.slice(name.length + 1).replace(/^"(.*)"$/, "$1");
  try {
    return value && decodeURIComponent(value);
  } catch {
    return value;
  }
}

/** @param {string} name @param {string} value Empty removes it. @param {string} domain Empty for this host alone. */
function write(name, value, domain) {
  const attributes = `max-age=${value ? LIFETIME : 0}; path=/; samesite=lax${domain && `; domain=${domain}`}`;
  attempt(() => (document.cookie = `${name}=${encodeURIComponent(value)}; ${attributes}`));
}

/** Browsers refuse a domain that is another site's, or a public suffix such as `co.uk`. @param {string} domain */
function isAllowed(domain) {
  write(PROBE, "1", domain);
  const allowed = read(PROBE);
  write(PROBE, "", domain);
  return allowed;
}

/** The domains that this host is in, widest first. */
function domains() {
  const labels = location.hostname.split(".");
  return labels.slice(1).map((_, index) => labels.slice(-2 - index).join("."));
}

/** That of the settings, or else the widest that the browser allows. Empty on a host such as `localhost`. */
export function cookieDomain() {
  const wanted = settings.cookieDomain?.replace(/^\./, "");
  return (chosen ??= [wanted, ...domains()].find((domain) => domain && isAllowed(domain)) ?? "");
}

/** @param {string} name */
export function removeCookie(name) {
  blocked.delete(name);
  for (const domain of ["", ...domains()]) write(name, "", domain);
}

/** @param {string} name @param {string} value */
export function setCookie(name, value) {
  removeCookie(name);
  write(name, value, cookieDomain());
  if (read(name) !== value) blocked.set(name, value);
}

/** Makes a cookie of this host alone the whole site's. One that already is stays untouched. @param {string} name */
export function widenCookie(name) {
  const value = /** @type {string} */ (read(name));
  if (!cookieDomain()) return;
  write(name, "", "");
  if (read(name) !== value) setCookie(name, value);
}

/** @param {string} name */
export const getCookie = (name) => blocked.get(name) ?? read(name);
