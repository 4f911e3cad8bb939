// Forms that the page sends by script. Their submit is prevented, just as when validation stops it, so what tells the
// two apart is whether a request or another page follows.

import { MARKED_FORM, closest } from "./interactions.js";
import { cookieUrl, endpoint } from "./page.js";

/** A request that starts within this many milliseconds of a submit is taken to be the form's. */
const REQUEST_FOLLOWS = 250;

/** @typedef {{ form: HTMLElement, time: number }} Attempt */

/** @param {(form: HTMLElement, time: number) => void} sent */
export function watchScriptedForms(sent) {
  /** @type {Attempt[]} The latest attempts to send a form. */
  let attempts = [];
  /** @type {Attempt | undefined} The last one, until the visitor clicks again. */
  let current;

  /** @param {Event} event */
  function attempted(event) {
    const form = closest(event.target, MARKED_FORM);
    if (!form) return;
    current = { form, time: performance.now() };
    attempts = [...attempts.slice(-9), current];
  }

  /** @param {Attempt} attempt */
  function succeeded({ form, time }) {
    if (!form.querySelector("[aria-invalid=true]")) sent(form, time);
  }

  /** @param {PerformanceResourceTiming} request */
  function finished({ name, initiatorType, startTime, responseStatus = 200 }) {
    // Safari tells no status. It is 0 for an answer that the page may not read, as with most analytics.
    if (!responseStatus || responseStatus >= 400 || !/fetch|xmlhttp/.test(initiatorType)) return;
    if (name === endpoint || name.startsWith(cookieUrl().href)) return;
    for (const attempt of attempts) {
      // Browsers blur each reading of the clock by up to a millisecond.
      if (startTime >= attempt.time - 1 && startTime < attempt.time + REQUEST_FOLLOWS) succeeded(attempt);
    }
  }

  addEventListener("submit", attempted, true);
  // From `new FormData(form)`, which may come long after the submit or without one.
  addEventListener("formdata", attempted, true);
  addEventListener("click", () => (current = undefined), true);
  new PerformanceObserver((list) => {
    /** @type {PerformanceResourceTiming[]} */ (list.getEntries()).forEach(finished);
  }).observe({ type: "resource" });

  // A page that moves on as soon as its request is answered may be gone before the request is listed.
  window.navigation?.addEventListener("navigate", (event) => {
    if (current && !event.userInitiated && !event.destination.sameDocument) succeeded(current);
  });

  // `form.submit()` fires no submit event.
  const { submit } = HTMLFormElement.prototype;
  HTMLFormElement.prototype.submit = function () {
    if (closest(this, MARKED_FORM)) sent(this, performance.now());
    submit.call(this);
  };
}
