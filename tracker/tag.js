// The entry of /splitmap.js, which finds the server from its own URL.

import { settingsOf } from "./calls.js";
import { start } from "./start.js";

const tag = /** @type {HTMLScriptElement} */ (document.currentScript);
start(new URL(".", tag.src).href, settingsOf(tag));
