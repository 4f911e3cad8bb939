/// <reference path="../static/splitmap.d.ts" />

export type Tracker = Splitmap.Tracker;
export type Options = Splitmap.Options;

/**
 * Starts the tracker, and gives it. A page has only one, so a later call gives the same and changes nothing.
 * On a server, it gives a tracker that records nothing and answers with control.
 * @param url Splitmap's tracking port, such as `https://ab.example.com` or `/ab`.
 */
export function start(url: string, options?: Options): Tracker;
