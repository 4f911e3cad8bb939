// Keeps each box on the visitor's alternative, whatever the page does to it.

import { UNDECIDED, alternativesOf, partsOf, visibleBoxes } from "./boxes.js";

const WATCHED = ["hidden", "data-splitmap-experiment", "data-splitmap-alternative", "data-splitmap-shown"];

/** @type {WeakMap<HTMLElement, { question: string, round: number, shown?: string }>} */
const states = new WeakMap();
/** @type {WeakSet<HTMLElement>} Parts that were shown. If the page hides one, as in closing a banner, it stays so. */
const revealed = new WeakSet();
let round = 0;
/** @type {import("./calls.js").Run} */
let run;

/** @param {HTMLElement} box @param {string} shown */
function show(box, shown) {
  const parts = partsOf(box);
  const own = parts.filter((part) => part.dataset.splitmapAlternative === shown);
  const wrong = parts.filter((part) => part.dataset.splitmapAlternative !== shown && !part.hidden);
  const changed = box.dataset.splitmapShown !== shown;
  for (const part of wrong) part.hidden = true;
  for (const part of own) {
    if (revealed.has(part) && !wrong.length && !changed) continue;
    revealed.add(part);
    part.hidden = false;
    if (part.style.display === "none") part.style.display = "";
  }
  if (changed) box.dataset.splitmapShown = shown;
}

/** @param {HTMLElement} box @param {number} time */
function update(box, time) {
  const name = box.dataset.splitmapExperiment;
  const alternatives = alternativesOf(box);
  const question = JSON.stringify([name, alternatives]);
  const known = states.get(box);
  if (known?.question !== question) {
    delete box.dataset.splitmapShown;
  } else if (known.round === round) {
    if (known.shown !== undefined) show(box, known.shown);
    return;
  }
  /** @type {NonNullable<typeof known>} */
  const state = { question, round };
  states.set(box, state);
  // With fewer than two, its children may be yet to come.
  const answer = alternatives.length > 1 ? run({ method: "participate", args: [name, alternatives], time }) : undefined;
  Promise.resolve(answer).then((chosen) => {
    state.shown = `${chosen ?? alternatives[0] ?? ""}`;
    if (states.get(box) === state) show(box, state.shown);
    // Boxes inside it have waited as long, and get what is left of the timeout.
    render(time);
  });
}

/** @param {number} [time] Since when new boxes have been hidden. */
export function render(time = Date.now()) {
  for (const box of visibleBoxes()) {
    if (!box.parentElement?.closest(UNDECIDED)) update(box, time);
  }
}

/** Asks again for every box, which stays as it is meanwhile. */
export function refreshMarkup() {
  round++;
  queueMicrotask(render);
}

/** @param {import("./calls.js").Run} tracker */
export function watchMarkup(tracker) {
  run = tracker;
  new MutationObserver(() => render()).observe(document, { childList: true, subtree: true, attributeFilter: WATCHED });
}
