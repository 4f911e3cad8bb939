// Splitmap's browser tracker. splitmap.d.ts describes it. MIT licence.
(() => {
  "use strict";
  if (Object.hasOwn(window, "splitmap")) return;

  const script = /** @type {HTMLScriptElement} */ (document.currentScript);
  const endpoint = new URL("events", script.src).href;
  const WEEK = 7 * 864e5;
  /** @type {Splitmap.Settings} */
  const settings = {
    clientId: script.dataset.clientId,
    consent: script.dataset.consent !== "false",
    timeout: Number(script.dataset.timeout) || 1000,
  };
  /** @type {Map<string, Promise<string | void>>} */
  const answers = new Map();
  /** @typedef {{ experiment: string }} Tracked */
  /** @type {Set<Tracked>} Participations that the server may not have. */
  const unanswered = new Set();
  /** @type {Map<string, Tracked>} Conversions that wait for the markup, by storage key. */
  const held = new Map();
  let cookieId = "";

  /** @param {unknown} error */
  const warn = (error) => console.warn("splitmap:", error);
  /** @template T @param {() => T} action */
  const attempt = (action) => {
    try {
      return action();
    } catch (error) {
      warn(error);
    }
  };
  const randomId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
  /** The preview's parameter, if any, that covers an experiment. @param {string} name */
  const preview = (name) => [...new URLSearchParams(location.search)].find(([key]) =>
    name === "_all" ? key.startsWith("sixpack-force-") : key === `sixpack-force-${name}`);

  function clientId() {
    if (settings.clientId) return settings.clientId;
    const stored = attempt(() => document.cookie.match(/(?:^|; )sixpack_client_id=([^;]+)/)?.[1]);
    cookieId = stored || cookieId || randomId();
    if (!stored) {
      attempt(() => (document.cookie = `sixpack_client_id=${cookieId}; max-age=34560000; path=/; samesite=lax`));
    }
    return cookieId;
  }

  /**
   * Throws for what JSON cannot hold, before it can spoil a batch.
   * @param {string} type @param {string} experiment @param {object} fields @returns {Tracked}
   */
  const newEvent = (type, experiment, fields) =>
    JSON.parse(JSON.stringify({ type, experiment, client_id: clientId(), user_agent: navigator.userAgent, ...fields }));

  /** Gives the results, or throws if the events need sending again. @param {Tracked[]} events */
  async function send(events) {
    // Plain text needs no preflight.
    const response = await fetch(endpoint, { method: "POST", body: JSON.stringify(events), keepalive: true });
    const { results } = await response.json();
    for (const { code, detail, message } of results) {
      if (code >= 500) throw new Error(detail ?? message);
      if (message) warn(detail ?? message);
    }
    for (const event of events) unanswered.delete(event);
    return results;
  }

  /** @param {string} name @param {readonly string[]} alternatives @param {Splitmap.Participation} options */
  function ask(name, alternatives, { attributes, pre, weights, trafficFraction, timeout = settings.timeout }) {
    const attr = { ...settings.attributes, ...attributes };
    const event = newEvent("participate", name, { alternatives, attr, pre, weights, traffic_fraction: trafficFraction });
    unanswered.add(event);
    const answer = send([event]).then(([result]) => result.alternative?.name, warn);
    return Promise.race([answer, new Promise((resolve) => setTimeout(resolve, timeout))]);
  }

  /** @type {Splitmap.Tracker["participate"]} */
  async function participate(name, alternatives, options) {
    const answer = await attempt(() => {
      const forced = preview(name);
      if (forced) return forced[1];
      if (settings.consent && !answers.has(name)) answers.set(name, ask(name, alternatives, options ?? {}));
      return answers.get(name);
    });
    return attempt(() => alternatives.find((known) => known === answer)) ?? alternatives?.[0];
  }

  /** Only a participant can convert, so their participations go first. @param {string} key @param {Tracked} event */
  function store(key, event) {
    const first = [...unanswered].filter(({ experiment }) => [experiment, "_all"].includes(event.experiment));
    const events = [...first, event];
    attempt(() => localStorage.setItem(key, JSON.stringify(events)));
    return events;
  }

  /** @param {string} key @param {Tracked[]} events */
  async function deliver(key, events, delay = 1000) {
    if (!settings.consent) return;
    if (await send(events).catch(warn)) attempt(() => localStorage.removeItem(key));
    else if (delay < 6e4) setTimeout(() => deliver(key, events, delay * 2), delay);
  }

  function release() {
    if (settings.consent) held.forEach((event, key) => deliver(key, store(key, event)));
    held.clear();
  }

  /** @type {Splitmap.Tracker["convert"]} */
  const convert = (name, options) => attempt(() => {
    if (!settings.consent || preview(name)) return;
    const { kpi, value, eventId } = options ?? {};
    const event = newEvent("convert", name, { kpi, value, event_id: eventId || randomId() });
    // A key each, so that tabs never overwrite one another.
    const key = `${endpoint} ${Date.now()} ${randomId()}`;
    store(key, event);
    held.set(key, event);
    render();
  });

  function resend() {
    for (const [key, events] of Object.entries(localStorage)) {
      const [owner, time] = key.split(" ");
      if (owner !== endpoint || held.has(key)) continue;
      if (Date.now() - Number(time) > WEEK) localStorage.removeItem(key);
      else deliver(key, JSON.parse(events));
    }
  }

  /** @type {Splitmap.Tracker["configure"]} */
  function configure(changes) {
    Object.assign(settings, changes);
    answers.clear();
    if (settings.consent) attempt(resend);
  }

  /** @param {ParentNode} root @param {string} selector @returns {HTMLElement[]} */
  const all = (root, selector) => Array.from(root.querySelectorAll(selector));

  function render() {
    const parsing = document.readyState === "loading";
    for (const box of all(document, "[data-splitmap-experiment]:not([data-splitmap-shown])")) {
      box.style.visibility = "hidden";
      // Its alternatives may not all be parsed yet.
      if (parsing) continue;
      box.dataset.splitmapShown = "";
      const parts = all(box, ":scope > [data-splitmap-alternative]");
      const names = parts.map((part) => part.dataset.splitmapAlternative ?? "");
      participate(box.dataset.splitmapExperiment ?? "", [...new Set(names)]).then((shown) => {
        parts.forEach((part, index) => {
          part.hidden = names[index] !== shown;
          part.style.display = part.hidden ? "none" : "";
        });
        box.dataset.splitmapShown = shown;
        box.style.visibility = "";
      });
    }
    if (!parsing) release();
  }

  /** @type {Element | null} The control to which a label is about to repeat a counted click. */
  let echo = null;
  for (const [type, tag] of [["click", ":not(form)"], ["submit", "form"]]) {
    const selector = `${tag}[data-splitmap-convert]`;
    document.addEventListener(type, ({ target }) => {
      if (!(target instanceof Element)) return;
      const source = /** @type {HTMLElement | null} */ (target.closest(selector));
      if (!source) return;
      const repeated = target === echo;
      const control = target.closest("label")?.control;
      echo = control?.closest(selector) === source && !control.contains(target) ? control : null;
      setTimeout(() => (echo = null));
      const { splitmapConvert, splitmapKpi: kpi, splitmapValue: value } = source.dataset;
      if (!repeated) convert(splitmapConvert || "_all", { kpi, value });
    }, true);
  }

  window.splitmap = { participate, convert, configure };
  configure({});
  new MutationObserver(render).observe(document, { childList: true, subtree: true });
  document.addEventListener("readystatechange", render);
  addEventListener("pagehide", release);
  render();
})();
