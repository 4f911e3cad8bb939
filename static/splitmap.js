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
  /** @type {Set<object>} */
  const unanswered = new Set();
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
  /** @param {string} name */
  const forced = (name) => new URLSearchParams(location.search).get(`sixpack-force-${name}`) ?? "";

  function clientId() {
    if (settings.clientId) return settings.clientId;
    const stored = attempt(() => document.cookie.match(/(?:^|; )sixpack_client_id=([^;]+)/)?.[1]);
    cookieId = stored || cookieId || randomId();
    if (!stored) {
      attempt(() => (document.cookie = `sixpack_client_id=${cookieId}; max-age=34560000; path=/; samesite=lax`));
    }
    return cookieId;
  }

  /** @param {string} type @param {string} experiment @param {object} fields */
  const newEvent = (type, experiment, fields) =>
    ({ type, experiment, client_id: clientId(), user_agent: navigator.userAgent, ...fields });

  /** Gives the last event's result. Plain text needs no preflight. @param {object[]} events */
  async function send(events) {
    const response = await fetch(endpoint, { method: "POST", body: JSON.stringify(events), keepalive: true });
    const result = (await response.json()).results.pop();
    if (result.message) warn(result.detail ?? result.message);
    return result;
  }

  /** @param {string} name @param {readonly string[]} alternatives @param {Splitmap.Participation} options */
  function ask(name, alternatives, { attributes, pre, weights, trafficFraction, timeout = settings.timeout }) {
    const attr = { ...settings.attributes, ...attributes };
    const event = newEvent("participate", name, { alternatives, attr, pre, weights, traffic_fraction: trafficFraction });
    unanswered.add(event);
    const answer = send([event]).then((result) => result.alternative?.name, warn);
    answer.then(() => unanswered.delete(event));
    return Promise.race([answer, new Promise((resolve) => setTimeout(resolve, timeout))]);
  }

  /** @type {Splitmap.Tracker["participate"]} */
  async function participate(name, alternatives, options) {
    const answer = await attempt(() => {
      if (alternatives.some((known) => known === forced(name))) return forced(name);
      if (settings.consent && !answers.has(name)) answers.set(name, ask(name, alternatives, options ?? {}));
      return answers.get(name);
    });
    return attempt(() => alternatives.find((known) => known === answer)) ?? alternatives?.[0];
  }

  /** @param {string} key @param {object} event @param {object[]} [first] */
  async function deliver(key, event, first = [], delay = 1000) {
    if (!settings.consent) return;
    const result = await send([...first, event]).catch(warn);
    if (result?.code < 500) attempt(() => localStorage.removeItem(key));
    else if (delay < 6e4) setTimeout(() => deliver(key, event, [], delay * 2), delay);
  }

  /** @type {Splitmap.Tracker["convert"]} */
  const convert = (name, options) => attempt(() => {
    if (!settings.consent || forced(name)) return;
    const { kpi, value, eventId } = options ?? {};
    const event = newEvent("convert", name, { kpi, value, event_id: eventId || randomId() });
    // A key each, so that tabs never overwrite one another.
    const key = `${endpoint} ${Date.now()} ${randomId()}`;
    attempt(() => localStorage.setItem(key, JSON.stringify(event)));
    // Repeating a participation is harmless, and keeps the order even if the page closes now.
    deliver(key, event, [...unanswered]);
  });

  function resend() {
    for (const [key, event] of Object.entries(localStorage)) {
      const [owner, time] = key.split(" ");
      if (owner !== endpoint) continue;
      if (Date.now() - Number(time) > WEEK) localStorage.removeItem(key);
      else deliver(key, JSON.parse(event));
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
    for (const box of all(document, "[data-splitmap-experiment]:not([data-splitmap-shown])")) {
      box.style.visibility = "hidden";
      // Its alternatives may not all be parsed yet.
      if (document.readyState === "loading") continue;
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
  }

  for (const [type, selector] of [["click", ":not(form)"], ["submit", "form"]]) {
    document.addEventListener(type, ({ target }) => {
      const source = target instanceof Element && target.closest(`${selector}[data-splitmap-convert]`);
      if (!source) return;
      const data = /** @type {HTMLElement} */ (source).dataset;
      convert(data.splitmapConvert || "_all", { kpi: data.splitmapKpi, value: data.splitmapValue });
    }, true);
  }

  window.splitmap = { participate, convert, configure };
  configure({});
  new MutationObserver(render).observe(document, { childList: true, subtree: true });
  document.addEventListener("readystatechange", render);
  render();
})();
