"""`/track` and conversions in `_all`, with one experiment and with a thousand."""

import json
from functools import partial

from measure import Options, alternate, show
from servers import STORES, call, empty_store, splitmap
from tracking import CONNECTIONS, Load, rate, wrk

MANY = 1000


def beside_experiments(store: str, kind: str, experiments: int, seconds: int) -> Load:
    """Every experiment has a participant, so the load's names are joined into each in the background."""
    with empty_store(store) as location, splitmap(location, "--store-timeout-ms", "10000") as server:
        joins = [
            {
                "type": "participate",
                "experiment": f"x{number}",
                "alternatives": ["a", "b"],
                "client_id": "first",
            }
            for number in range(experiments)
        ]
        results = json.loads(call(f"{server.tracking}/events", json.dumps(joins)))["results"]
        if any(result["code"] != 200 for result in results):
            raise RuntimeError("an experiment was not created")
        server.wait_for_fold()
        load = wrk(server.tracking, kind, seconds)
        # wrk hangs up on its last requests.
        stored = sum(event["count"] for event in server.api("/events")["events"])
        if not load.requests <= stored <= load.requests + CONNECTIONS:
            raise RuntimeError(f"the log has {stored} events of {load}")
        if server.metric("journal_lag_seconds") > 15:
            raise RuntimeError("folding fell behind")
        return load


def log(options: Options) -> None:
    for store in STORES:
        for kind, title in (("track", "`/track`"), ("all", "`_all`")):
            run = partial(beside_experiments, store, kind, seconds=2 * options.short_seconds)
            loads = alternate(options.rounds, {"one": partial(run, 1), "many": partial(run, MANY)})
            work = f"{title} beside {MANY:,} experiments, {store}"
            show(work, rate(loads["many"]), "requests/s", "beside one", rate(loads["one"]))
