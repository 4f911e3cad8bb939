// What counts as consent, and how the other tabs of a host learn of a visitor's choice.

/** Templates give text, so only a plain yes counts. @param {unknown} given */
export const isYes = (given) => /^(true|1|yes|granted)$/i.test(`${given}`);

/** Whether a change of settings gives or withdraws consent. @param {Splitmap.Settings} [changes] */
export const isChoice = (changes) => (changes?.consent ?? undefined) !== undefined;

/** @type {BroadcastChannel} */
let channel;

/** @param {boolean} consent */
export const tellOtherTabs = (consent) => channel.postMessage(consent);

/**
 * Keeps the settings in step with the choices made in other tabs, and calls `changed` after each that is news.
 * @param {string} endpoint
 * @param {Splitmap.Settings} settings
 * @param {() => void} changed
 */
export function followOtherTabs(endpoint, settings, changed) {
  /** @type {boolean | undefined} */
  let hadConsent;
  channel = new BroadcastChannel(endpoint);
  // Some consent tools say no on every page, and then yes. That yes undoes their no, but starts no tab that waits.
  channel.onmessage = (event) => {
    hadConsent ||= settings.consent;
    if (!hadConsent || settings.consent === event.data) return;
    settings.consent = event.data;
    changed();
  };
}
