// The settings of this page's one tracker.

/** @type {Splitmap.Options} */
export const settings = { consent: true };

/** Splitmap's `/events`. Every key in storage starts with it, so a site may use several servers. */
export let endpoint = "";

/** @param {string} url */
export const setEndpoint = (url) => (endpoint = url);

/** The route that sets the cookie. */
export const cookieUrl = () => new URL("cookie", endpoint);
