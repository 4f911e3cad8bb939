// What each call does, under one page's settings.

import { isChoice, isYes, tellOtherTabs } from "./consent.js";
import { clearOutbox, enqueue } from "./outbox.js";
import { endpoint } from "./page.js";
import { attempt, randomId, sleep, timeoutOf, warn } from "./support.js";
import { idOf, numberOf, plainCopy } from "./values.js";
import * as visitor from "./visitor.js";

/**
 * @typedef {import("./calls.js").Call} Call
 * @typedef {import("./calls.js").Settings} Settings
 * @typedef {object} Page What differs between this page's calls and those kept from an earlier one.
 * @property {(event: Splitmap.Event, time?: number) => unknown} record Takes a conversion or a tracked event.
 * @property {(name: string) => string | undefined} preview The alternative that the page's URL asks for.
 * @property {(until?: number) => void} [resume] Catches up with what other pages did before a call.
 * @property {() => void} [refresh] Is told that the answers may have changed.
 */

/**
 * @param {Page} page
 * @param {Settings} settings Which `configure` changes.
 * @returns {import("./calls.js").Run}
 */
export function createMethods({ record, preview, resume, refresh }, settings) {
  /** @type {Map<string, Promise<string | undefined> | string>} */
  const answers = new Map();
  /** @type {(() => void)[]} Events of a returning visitor, which wait in memory for this page's word on consent. */
  const pending = [];

  /** @param {Splitmap.Event["type"]} type @param {object} [fields] @returns {Splitmap.Event} */
  const newEvent = (type, fields) =>
    plainCopy({ type, ...visitor.ids(idOf(settings.clientId)), user_agent: navigator.userAgent, ...fields });

  /**
   * Records an exposure, whatever becomes of its answer. Without one in time, the visitor gets what this tab last
   * showed them, so that a slow page does not take a participant out of their alternative.
   * @param {Splitmap.Event} event @param {number} time @param {number} timeout
   */
  async function ask(event, time, timeout) {
    /** @param {unknown} client */
    const key = (client) => `${endpoint} ${event.experiment} ${client}`;
    const answered = enqueue(event, time);
    answered.then((result) => {
      if (result) attempt(() => (sessionStorage[key(event.client_id)] = result.participating ? result.alternative?.name : ""));
    });
    const result = await Promise.race([answered, sleep(time + timeout - Date.now())]);
    if (result) return result.alternative?.name;
    return attempt(() => sessionStorage[key(event.client_id)] ?? sessionStorage[key(event.anonymous_id)]);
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

  /** Makes the page's user the browser's, once. @param {number} [time] */
  function linkUser(time) {
    const named = idOf(settings.clientId);
    const isNews = named && !settings.linked && visitor.link(named, settings.identified);
    settings.linked = true;
    // From here on the cookies tell who it is, so the page follows a login or logout in another.
    if (visitor.linkedUser()) settings.clientId = undefined;
    if (isNews) enqueue(newEvent("identify"), time);
  }

  /** Comes before the cookies are removed, which a call of an earlier page must not undo. @param {Call} call */
  function leave(call) {
    resume?.(call.time);
    answers.clear();
    pending.splice(0);
  }

  const methods = {
    /** @param {Call} call @param {string} name @param {string[]} alternatives @param {Splitmap.Participation} [options] */
    participate(call, name, alternatives, options) {
      /** @param {string | undefined} answer */
      const known = (answer) => alternatives.find((alternative) => `${alternative}` === answer);
      if (!Array.isArray(alternatives)) return warn("alternatives: must be an array");
      if (preview(name) !== undefined || !settings.consent) return known(preview(name));
      const event = newEvent("participate", {
        experiment: name,
        alternatives,
        attr: { ...settings.attributes, ...options?.attributes },
        pre: options?.pre,
        weights: options?.weights,
        traffic_fraction: options?.trafficFraction,
      });
      const question = JSON.stringify([name, [...alternatives].sort(), event.client_id, event.attr]);
      if (!answers.has(question)) {
        const asked = call.taken || ask(event, call.time ?? Date.now(), timeoutOf(options?.timeout, settings.timeout));
        answers.set(question, call.answer ?? /** @type {Promise<string | undefined>} */ (asked));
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
      methods.configure(call, { clientId, identified: true });
    },

    /** @param {Call} call */
    reset(call) {
      leave(call);
      settings.clientId = settings.identified = undefined;
      visitor.forget();
    },

    /** @param {Call} call @param {Settings} [changes] */
    configure(call, changes) {
      Object.assign(settings, changes);
      settings.consent = isYes(settings.consent);
      if (changes?.clientId) settings.linked = false;
      refresh?.();
      if (isChoice(changes)) {
        if (settings.consent) {
          visitor.restore();
        } else {
          leave(call);
          clearOutbox();
          visitor.withdraw();
        }
        // They must find the cookies as they now are.
        tellOtherTabs(settings.consent);
      }
      if (!settings.consent) return;
      resume?.(call.time);
      linkUser(call.time);
      for (const send of pending.splice(0)) send();
    },
  };

  return (call) => attempt(() => /** @type {Function} */ (methods[call.method])(call, ...call.args));
}
