// What each call does, under one page's settings.

import { isChoice, isYes, tellOtherTabs } from "./consent.js";
import { clearOutbox, enqueue } from "./outbox.js";
import { endpoint } from "./page.js";
import { attempt, randomId, sleep, timeoutOf, warn } from "./support.js";
import { idOf, numberOf, plainCopy } from "./values.js";
import * as visitor from "./visitor.js";

/**
 * @typedef {import("./calls.js").Call} Call
 * @typedef {object} Page What differs between this page's calls and those kept from an earlier one.
 * @property {(event: Splitmap.Event, time?: number) => unknown} record Takes a conversion or a tracked event.
 * @property {(name: string) => string | undefined} preview The alternative that the page's URL asks for.
 * @property {() => void} [resume] Is told that there is consent, before anything is done with it.
 * @property {() => void} [refresh] Is told that the answers may have changed.
 */

/**
 * @param {Page} page
 * @param {Splitmap.Settings} settings Which `configure` changes.
 * @returns {import("./calls.js").Run}
 */
export function createMethods({ record, preview, resume, refresh }, settings) {
  /** @type {Map<string, Promise<string | undefined> | string>} */
  const answers = new Map();
  /** Whether later pages should know the user even if nobody was here anonymously. */
  let identified = false;
  /** @type {(() => void)[]} Events of a returning visitor, which wait in memory for this page's word on consent. */
  const pending = [];

  const user = () => idOf(settings.clientId);

  /** @param {Splitmap.Event["type"]} type @param {object} [fields] @returns {Splitmap.Event} */
  const newEvent = (type, fields) => plainCopy({ type, ...visitor.ids(user()), user_agent: navigator.userAgent, ...fields });

  /**
   * Records an exposure, whatever becomes of its answer. Without one in time, the visitor gets what this tab last
   * showed them, so that a slow page does not take a participant out of their alternative.
   * @param {Splitmap.Event} event @param {number} time @param {number} timeout
   */
  async function ask(event, time, timeout) {
    const key = `${endpoint} ${event.experiment}`;
    const answered = enqueue(event, time);
    answered.then((result) => result && attempt(() => {
      if (!result.participating) sessionStorage.removeItem(key);
      else sessionStorage[key] = JSON.stringify([event.client_id, result.alternative?.name]);
    }));
    const result = await Promise.race([answered, sleep(time + timeout - Date.now())]);
    if (result) return result.alternative?.name;
    const [client, name] = attempt(() => JSON.parse(sessionStorage[key] || "[]")) ?? [];
    return [event.client_id, event.anonymous_id].includes(client) ? name : undefined;
  }

  /**
   * @param {Call} call @param {"convert" | "track"} type @param {object} fields
   * @param {Splitmap.Occurrence} [options]
   */
  function occur(call, type, fields, options) {
    if (settings.consent) {
      const event_id = idOf(options?.eventId) ?? (call.eventId ??= randomId());
      record(newEvent(type, { ...fields, value: numberOf(options?.value), event_id }), call.time);
    } else if (visitor.storedId()) {
      call.time ??= Date.now();
      pending.push(() => occur(call, type, fields, options));
    }
  }

  function withdraw() {
    answers.clear();
    pending.splice(0);
    clearOutbox();
    visitor.withdraw();
  }

  const methods = {
    /** @param {Call} call @param {string} name @param {string[]} alternatives @param {Splitmap.Participation} [options] */
    participate(call, name, alternatives, options) {
      /** @param {string | undefined} answer */
      const known = (answer) => alternatives.find((alternative) => `${alternative}` === answer);
      if (!Array.isArray(alternatives)) return warn("alternatives: must be an array");
      if (preview(name) !== undefined || !settings.consent) return known(preview(name));
      const { attributes, pre, weights, trafficFraction, timeout } = options ?? {};
      const attr = { ...settings.attributes, ...attributes };
      const fields = { experiment: name, alternatives, attr, pre, weights, traffic_fraction: trafficFraction };
      const event = newEvent("participate", fields);
      const question = JSON.stringify([name, [...alternatives].sort(), event.client_id, event.attr]);
      if (!answers.has(question)) {
        const asked = ask(event, call.time ?? Date.now(), timeoutOf(timeout, settings.timeout));
        answers.set(question, call.answer ?? asked);
      }
      return Promise.resolve(answers.get(question)).then(known);
    },

    /** @param {Call} call @param {string} name @param {Splitmap.Conversion} [options] */
    convert(call, name, options) {
      if (preview(name) !== undefined) return;
      occur(call, "convert", { experiment: name, kpi: options?.kpi || undefined }, options);
    },

    /** @param {Call} call @param {string} event @param {Splitmap.Tracked} [options] */
    track(call, event, options) {
      if (preview("_all") !== undefined) return;
      occur(call, "track", { event, prop: options?.properties }, options);
    },

    /** @param {Call} call @param {DOMStringMap} data */
    interact(call, data) {
      const options = { kpi: data.splitmapKpi, value: data.splitmapValue, eventId: data.splitmapEventId };
      if (data.splitmapConvert !== undefined) methods.convert(call, data.splitmapConvert || "_all", options);
      if (data.splitmapTrack !== undefined) methods.track(call, data.splitmapTrack, options);
    },

    /** @param {Call} call @param {string} clientId */
    identify(call, clientId) {
      if (!idOf(clientId)) return warn(`identify: ${clientId} is not a user's id`);
      identified = true;
      methods.configure(call, { clientId });
    },

    reset() {
      identified = false;
      settings.clientId = undefined;
      answers.clear();
      pending.splice(0);
      visitor.forget();
    },

    /** @param {Call} call @param {Splitmap.Settings} [changes] */
    configure(call, changes) {
      Object.assign(settings, changes);
      settings.consent = isYes(settings.consent);
      refresh?.();
      if (settings.consent) visitor.restore();
      if (isChoice(changes)) {
        if (!settings.consent) withdraw();
        // They must find the cookies as they now are.
        tellOtherTabs(settings.consent);
      }
      if (!settings.consent) return;
      resume?.();
      const named = user();
      if (named && identified) visitor.anonymousId();
      if (named && visitor.link(named)) enqueue(newEvent("identify"), call.time);
      for (const send of pending.splice(0)) send();
    },
  };

  return (call) => attempt(() => /** @type {Function} */ (methods[call.method])(call, ...call.args));
}
