// Clicks on elements, and submits of forms, that have `data-splitmap-convert` or `data-splitmap-track`.

const MARKED = ":is([data-splitmap-convert],[data-splitmap-track])";
export const MARKED_FORM = `form${MARKED}`;
/** Submits of a form that are closer than this, in milliseconds, are one. */
const DOUBLE_SUBMIT = 1000;

/** @param {EventTarget | null} target @param {string} selector @returns {HTMLElement | null | undefined} */
export const closest = (target, selector) => /** @type {Element} */ (target).closest?.(selector);

/**
 * Gives a function that reports a form as sent, at a time on the clock of `performance.now()`.
 * @param {import("./calls.js").Run} run
 */
export function watchInteractions(run) {
  /** @type {WeakMap<HTMLElement, number>} */
  const sentAt = new WeakMap();
  /** @type {string | undefined} Its data, since the page may re-render it between the clicks of a double click. */
  let lastClicked;
  // A label repeats a click to its control, within the same task.
  let justClicked = false;

  /** @param {HTMLElement} element */
  const report = (element) => run({ method: "interact", args: [{ ...element.dataset }] });

  /** @param {MouseEvent} event */
  function clicked(event) {
    const element = closest(event.target, `${MARKED}:not(form)`);
    const data = JSON.stringify(element?.dataset);
    if (!element || (data === lastClicked && (justClicked || event.detail > 1))) return;
    lastClicked = data;
    justClicked = true;
    setTimeout(() => (justClicked = false));
    report(element);
  }

  /** @param {HTMLElement} form @param {number} time */
  function sent(form, time) {
    if (Math.abs(time - (sentAt.get(form) ?? Infinity)) < DOUBLE_SUBMIT) return;
    sentAt.set(form, time);
    report(form);
  }

  /** @param {SubmitEvent} event */
  function submitted(event) {
    const form = closest(event.target, MARKED_FORM);
    // The page's own handlers come later, and may stop it.
    if (form) setTimeout(() => event.defaultPrevented || sent(form, event.timeStamp));
  }

  addEventListener("click", clicked, true);
  addEventListener("auxclick", (event) => event.button === 1 && closest(event.target, "a[href]") && clicked(event), true);
  addEventListener("submit", submitted, true);
  return sent;
}
