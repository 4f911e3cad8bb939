"""`/track` and conversions in `_all`: beside the ceiling, and with one experiment and with a thousand."""

from functools import partial

from many import create_experiments
from measure import Options, alternate, show
from servers import STORES, empty_store, splitmap
from tracking import CONNECTIONS, Load, on_ceiling, rate, wrk

MANY = 1000


def beside_experiments(store: str, kind: str, experiments: int, seconds: int) -> Load:
    """Every experiment has a participant, so the load's names are joined into each in the background."""
    with empty_store(store) as location:
        create_experiments(location, experiments)
        with splitmap(location, "--store-timeout-ms", "10000") as server:
            load = wrk(server.tracking, kind, seconds)
            # wrk hangs up on its last requests.
            stored = sum(event["count"] for event in server.api("/events")["events"])
            if not load.requests <= stored <= load.requests + CONNECTIONS:
                raise RuntimeError(f"the log has {stored} events of {load}")
            if server.metric("journal_lag_seconds") > 15:
                raise RuntimeError("folding fell behind")
            return load


def track(options: Options) -> None:
    seconds = 2 * options.short_seconds
    ours = {store: partial(beside_experiments, store, "track", 1, seconds) for store in STORES}
    loads = alternate(options.rounds, {"ceiling": partial(on_ceiling, seconds), **ours})
    for store in STORES:
        show(f"`/track`, {store}", rate(loads[store]), "requests/s", "ceiling", rate(loads["ceiling"]))


def log(options: Options) -> None:
    for store in STORES:
        for kind, title in (("track", "`/track`"), ("all", "`_all`")):
            run = partial(beside_experiments, store, kind, seconds=2 * options.short_seconds)
            loads = alternate(options.rounds, {"one": partial(run, 1), "many": partial(run, MANY)})
            work = f"{title} beside {MANY:,} experiments, {store}"
            show(work, rate(loads["many"]), "requests/s", "beside one", rate(loads["one"]))
