/** Types of the global `splitmap`, which the snippet, the script and the module all define. */
declare namespace Splitmap {
  /** A field that is null or undefined is left out. */
  type Fields = Record<string, string | number | boolean | null | undefined>;
  /** What reports can be segmented by. */
  type Attributes = Fields;

  interface Settings {
    /** The site's own id for the user. It links as `identify` does, but sets no cookie where there is none. */
    clientId?: string | number | null;
    /**
     * While false, nothing is stored or sent, and every experiment gives control. Giving false to
     * `configure` also removes what was stored, and stops the host's other tabs. Default: true.
     */
    consent?: boolean;
    /** Milliseconds to wait for an alternative before giving control. Default: 1000. */
    timeout?: number;
    /** Sent with every participation, those of markup too. */
    attributes?: Attributes;
  }

  interface Options extends Settings {
    /** The domain whose hosts share the visitor's id. Default: the whole site, such as `example.com`. */
    cookieDomain?: string;
  }

  interface Participation {
    /** Added to the attributes of the settings. */
    attributes?: Attributes;
    /** The visitor's total of each KPI before the experiment, which narrows intervals (CUPED). */
    pre?: Record<string, number>;
    /** One for each alternative. Read only when this call creates the experiment. */
    weights?: readonly number[];
    /** The share of new visitors who take part: above 0, at most 1. Read only when this call creates the experiment. */
    trafficFraction?: number;
    /** Replaces the timeout of the settings. */
    timeout?: number;
  }

  interface Occurrence {
    /** A number such as an order's total, or its text. Negative for a refund. */
    value?: number | string;
    /** Such as an order's id: a repeat for this person and event counts once. Default: a random id. */
    eventId?: string | number;
  }

  interface Tracked extends Occurrence {
    /** What a KPI can filter the event by. */
    properties?: Fields;
  }

  interface Conversion extends Occurrence {
    /** Without one, the conversion counts under `_default`. */
    kpi?: string;
  }

  interface Tracker {
    /**
     * Records that the visitor sees the experiment, and gives their alternative. The first
     * alternative is control, which a new visitor gets after the timeout or any error. It never
     * rejects, and gives a person one answer until the next page.
     */
    participate<const Name extends string>(
      name: string,
      alternatives: readonly Name[],
      options?: Participation,
    ): Promise<Name>;

    /**
     * Records an event, which counts in every experiment that has a KPI for it. There is nothing to
     * wait for: the page may close at once.
     */
    track(event: string, options?: Tracked): void;

    /** Records a conversion in one experiment, or with `"_all"` in every running one that the visitor is in. */
    convert(name: string, options?: Conversion): void;

    /** Says which user the visitor is. They stay one person, in the alternatives that they had. */
    identify(userId: string | number): void;

    /** Forgets the user and the anonymous id, as at a logout. Whoever comes next is a new visitor. */
    reset(): void;

    /** Changes the given settings, and keeps the others. */
    configure(changes: Settings): void;
  }

  /** An event as `POST /events` takes it. */
  interface Event {
    type: "participate" | "convert" | "track" | "identify";
    client_id: string;
    anonymous_id?: string;
    [field: string]: unknown;
  }

  /** What `POST /events` answers for one event. */
  interface Result {
    code: number;
    alternative?: { name: string };
    participating?: boolean;
    /** Set for a bot or an ignored address. */
    excluded?: string;
    parameter?: string;
    detail?: string;
  }
}

declare var splitmap: Splitmap.Tracker;

interface WindowEventMap {
  /** Follows each attempt to send an event. Without a result, the event is kept for another. */
  splitmap: CustomEvent<{ event: Splitmap.Event; result?: Splitmap.Result }>;
}
