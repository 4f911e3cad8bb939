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
/** @type {(string | undefined)[]} The two cookies as they were when consent was withdrawn. */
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
export function linkedUser() {
  return attempt(() => {
    const [anonymous, user] = JSON.parse(getCookie(USER) || "[]");
    if (anonymous === storedId()) return user;
  });
}

/** The ids that an event carries. @param {string} [named] A user whom only the page knows. */
export function ids(named) {
  if (named) return { client_id: named };
  const anonymous = anonymousId();
  const user = linkedUser() ?? anonymous;
  return { client_id: user, anonymous_id: user === anonymous ? undefined : anonymous };
}

/**
 * Ties the anonymous id to a user, and says whether that is news.
 * @param {string} user @param {boolean} [create] Whether to make an id if there is none.
 */
export function link(user, create) {
  const earlier = linkedUser();
  if (!(create || storedId()) || earlier === user) return false;
  // What another user did here is not this one's.
  if (earlier) forget();
  setCookie(USER, JSON.stringify([anonymousId(), user]));
  return anonymousId() !== user;
}

export function withdraw() {
  const cookies = storedId() ? [getCookie(ID), getCookie(USER)] : withdrawn;
  forget();
  withdrawn = cookies;
}

/** Some consent tools say no on every page, and then yes. Their visitor must not be new each time. */
export function restore() {
  const [anonymous, link] = withdrawn.splice(0);
  // Someone has logged in since, in another tab.
  if (linkedUser()) return;
  if (anonymous) setCookie(ID, anonymous);
  if (link) setCookie(USER, link);
}
