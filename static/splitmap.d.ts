/** Types of the global `splitmap`, which `<script src=".../splitmap.js">` defines. */
declare namespace Splitmap {
  /** What reports can be segmented by. An attribute that is null or undefined is left out. */
  type Attributes = Record<string, string | number | boolean | null | undefined>;

  interface Settings {
    /** The site's own id for the visitor, in place of the `sixpack_client_id` cookie. */
    clientId?: string | number | null;
    /** While false, nothing is stored or sent, and every experiment gives control. Default: true. */
    consent?: boolean;
    /** Milliseconds to wait for an alternative before giving control. Default: 1000. */
    timeout?: number;
    /** Sent with every participation, those of markup too. */
    attributes?: Attributes;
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

  interface Conversion {
    /** Without one, the conversion counts under `_default`. */
    kpi?: string;
    /** A number such as an order's total, or its text. Negative for a refund. */
    value?: number | string;
    /** Such as an order's id: a repeat for this visitor and KPI counts once. Default: a random id. */
    eventId?: string | number;
  }

  interface Tracker {
    /**
     * Records that the visitor sees the experiment, and gives their alternative. The first
     * alternative is control, which it gives after the timeout or any error. It never rejects, and
     * gives one answer for an experiment until the next page or `configure`.
     */
    participate<const Name extends string>(
      name: string,
      alternatives: readonly Name[],
      options?: Participation,
    ): Promise<Name>;

    /**
     * Records a conversion in an experiment, or with `"_all"` in every running one that the visitor
     * is in. There is nothing to wait for: the page may close at once.
     */
    convert(name: string, options?: Conversion): void;

    /** Changes the given settings, and keeps the others. */
    configure(changes: Settings): void;
  }
}

declare var splitmap: Splitmap.Tracker;
