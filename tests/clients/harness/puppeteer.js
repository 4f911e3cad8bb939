// Browsers for what Playwright cannot do: it drives no stock Firefox, and switches prerendering off.

import puppeteer from "puppeteer-core";
import { USER_AGENT, findProgram } from "./programs.js";

/** Beside what Puppeteer switches off. Whatever else would leave this machine goes to a proxy that is not there. */
const OFFLINE = {
  "app.normandy.enabled": false,
  "browser.region.update.enabled": false,
  "browser.region.network.url": "",
  "extensions.getAddons.cache.enabled": false,
  "media.gmp-manager.updateEnabled": false,
  "network.captive-portal-service.enabled": false,
  "network.connectivity-service.enabled": false,
  "network.dns.disablePrefetch": true,
  "network.trr.mode": 5,
  "network.proxy.type": 1,
  "network.proxy.socks": "file:///dev/null",
  "network.proxy.socks5_remote_dns": true,
  "network.proxy.failover_direct": false,
  "network.proxy.allow_bypass": false,
};

export const launchFirefox = () =>
  puppeteer.launch({
    browser: "firefox",
    executablePath: findProgram("firefox-esr", "firefox"),
    extraPrefsFirefox: OFFLINE,
    timeout: 120_000,
  });

export const launchPrerenderingChromium = () =>
  puppeteer.launch({
    executablePath: findProgram("chromium", "chromium-browser"),
    args: [
      "--disable-gpu",
      "--disable-quic",
      "--disable-component-update",
      `--user-agent=${USER_AGENT}`,
      // Chromium will not start as root with its sandbox.
      ...(process.getuid?.() === 0 ? ["--no-sandbox"] : []),
    ],
    timeout: 120_000,
  });
