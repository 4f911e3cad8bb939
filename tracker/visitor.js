// Who is at this browser: an anonymous id, and the user whom it is linked to.

import { cookieDomain, getCookie, removeCookie, setCookie, widenCookie } from "./cookies.js";
import { cookieUrl } from "./page.js";
import { attempt, randomId } from "./support.js";
import { idOf } from "./values.js";

const ID = "sixpack_client_id";
/** Holds the anonymous id too, so that it lapses when anyone else removes or replaces that. */
const USER = "splitmap_user";

/** @type {AbortController | undefined} Set once this page has renewed the cookie. */
let renewal;
/** @type {[string, string | undefined][]} The cookies as they were when consent was withdrawn. */
let withdrawn = [];

export const storedId = () => idOf(getCookie(ID));

/** Has the server set the cookie anew, since Safari keeps one from a script for only 7 days. */
function renew() {
  renewal = new AbortController();
  widenCookie(ID);
  const url = cookieUrl();
  if (!`.${url.hostname}`.endsWith(`.${cookieDomain() || location.hostname}`)) return;
  fetch(`${url}?domain=${cookieDomain()}`, { method: "POST", mode: "no-cors", credentials: "include", signal: renewal.signal }).catch(() => {});
}

export function forget() {
  // Its answer would bring the old id back.
  renewal?.abort();
  renewal = undefined;
  withdrawn = [];
  removeCookie(ID);
  removeCookie(USER);
}

export function anonymousId() {
  if (!storedId()) {
    forget();
    setCookie(ID, randomId());
  }
  if (!renewal) renew();
  return /** @type {string} */ (storedId());
}

/** @returns {string | undefined} */
function linkedUser() {
  const link = attempt(() => JSON.parse(getCookie(USER) || "[]"));
  return link?.[0] === storedId() ? link?.[1] : undefined;
}

/** The ids that an event carries. @param {string} [user] The one whom this page has named. */
export function ids(user = linkedUser()) {
  const anonymous = !user || user === linkedUser() ? anonymousId() : user;
  return user && user !== anonymous ? { client_id: user, anonymous_id: anonymous } : { client_id: anonymous };
}

/** Ties the anonymous id, if there is one, to a user. Says whether that is news. @param {string} user */
export function link(user) {
  const earlier = linkedUser();
  if (!storedId() || earlier === user) return false;
  // What another user did here is not this one's.
  if (earlier) forget();
  setCookie(USER, JSON.stringify([anonymousId(), user]));
  return anonymousId() !== user;
}

export function withdraw() {
  /** @type {typeof withdrawn} */
  const cookies = storedId() ? [ID, USER].map((name) => [name, getCookie(name)]) : withdrawn;
  forget();
  withdrawn = cookies;
}

/** Some consent tools say no on every page, and then yes. Their visitor must not be new each time. */
export function restore() {
  for (const [name, value] of withdrawn.splice(0)) if (value) setCookie(name, value);
}
