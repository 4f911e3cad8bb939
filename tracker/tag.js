// The entry of /splitmap.js, which finds the server from its own URL.

import { install } from "./install.js";

const tag = /** @type {HTMLScriptElement} */ (document.currentScript);
install(new URL("events", tag.src), tag.dataset);
