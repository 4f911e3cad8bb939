// The inline snippet. It loads the script without blocking, and stands in for it meanwhile: it hides experiments until
// the timeout, gives control after that, and keeps each call, also for a later page. Its settings are attributes of its
// tag, so that its text and hash are the same on every site.

import { alternativesOf, hideBoxes, visibleBoxes } from "./boxes.js";
import { publicMethods } from "./calls.js";
import { followOtherTabs, isChoice, isYes, tellOtherTabs } from "./consent.js";
import { watchInteractions } from "./interactions.js";
import { createKeeper } from "./keeper.js";
import { sleep, timeoutOf, whenOpened } from "./support.js";
import { idOf } from "./values.js";

const LONGEST_DELAY = 30000;

/** @param {HTMLElement} tag */
function standIn(tag) {
  const source = new URL(tag.dataset.src ?? "", document.baseURI);
  const endpoint = new URL("events", source).href;
  /** @type {import("./calls.js").Settings} */
  const settings = { ...tag.dataset, consent: isYes(tag.dataset.consent ?? true) };
  const { handover, keep, withdraw } = createKeeper(endpoint, settings);
  /** @type {Set<unknown>} The experiments of the markup in which the visitor has seen control. */
  const seen = new Set();
  const hiding = hideBoxes();
  let revealed = false;
  /** @type {import("./calls.js").Run | undefined} */
  let tracker;
  /** @type {(value?: unknown) => void} */
  let fail;
  const failure = new Promise((resolve) => (fail = resolve));

  /** @param {unknown} [timeout] */
  const giveUp = (timeout) => Promise.race([failure, sleep(timeoutOf(timeout, settings.timeout))]);

  /** @param {number} [time] */
  function keepExposures(time) {
    if (tracker || !revealed) return;
    for (const box of visibleBoxes()) {
      const name = box.dataset.splitmapExperiment;
      const alternatives = alternativesOf(box);
      if (seen.has(name) || alternatives.length < 2) continue;
      seen.add(name);
      keep({ method: "participate", args: [name, alternatives], answer: alternatives[0], time });
    }
  }

  /** @type {import("./calls.js").Run} */
  function run(call) {
    if (tracker) return tracker(call);
    const { method, args: [first, alternatives, options] } = call;
    keepExposures();
    if (method === "identify" && idOf(first)) Object.assign(settings, { clientId: first, identified: true, linked: false });
    if (method === "reset") settings.clientId = settings.identified = undefined;
    if (method === "configure") {
      Object.assign(settings, first);
      settings.consent = isYes(settings.consent);
      if (first?.clientId) settings.linked = false;
      if (isChoice(first)) tellOtherTabs(settings.consent);
      if (isChoice(first) && !settings.consent) withdraw();
      seen.clear();
    }
    const kept = keep(call);
    keepExposures();
    if (method !== "participate") return;
    return new Promise((resolve) => {
      kept.resolve = resolve;
      giveUp(options?.timeout).then(() => tracker || resolve((kept.answer = alternatives?.[0])));
    });
  }

  /** @param {number} delay Before the next attempt. */
  function load(delay) {
    const script = document.createElement("script");
    script.nonce = tag.nonce;
    script.onerror = () => {
      script.remove();
      fail();
      setTimeout(() => load(Math.min(delay * 2, LONGEST_DELAY)), delay);
    };
    script.src = source.href;
    document.head.append(script);
  }

  const methods = publicMethods(run);
  methods.handOver = (next) => {
    tracker = next;
    return handover;
  };
  window.splitmap = methods;
  followOtherTabs(endpoint, settings, () => tracker || keep({ method: "configure", args: [{ consent: settings.consent }] }));
  watchInteractions((call) => tracker || whenOpened(() => run(call)));
  new MutationObserver(() => keepExposures()).observe(document, { childList: true, subtree: true });
  document.addEventListener("readystatechange", () => keepExposures());
  whenOpened(async () => {
    // The page's first exposures date from before any of its calls.
    handover.time = Date.now() - 1;
    // The tag's user logs in now, and not whenever the script comes.
    if (idOf(settings.clientId)) keep({ method: "configure", args: [] });
    await giveUp();
    hiding?.deleteRule(0);
    revealed = true;
    keepExposures(handover.time);
  });
  load(1000);
}

if (!Object.hasOwn(window, "splitmap")) standIn(/** @type {HTMLElement} */ (document.currentScript));
