"""Stores with many experiments: new clients spread over them, OpenFeature's bulk route, and idling."""

import json
import subprocess
import time
from collections.abc import Callable
from functools import partial

from measure import Options, alternate, show
from servers import STORES, call, empty_store, splitmap
from tracking import CONNECTIONS, Load, on_empty, p99, rate, wrk

# load.lua has it too.
SPREAD = 200
FLAGS = 2000
EVENTS_A_REQUEST = 500
SETTLING_SECONDS = 20


def create_experiments(location: str, count: int) -> None:
    """`x0`, `x1` and so on, each with the participant `first`."""
    with splitmap(location, "--store-timeout-ms", "60000", "--fold-ms", "500") as server:
        join = {"type": "participate", "alternatives": ["a", "b", "c"], "client_id": "first"}
        joins = [join | {"experiment": f"x{number}"} for number in range(count)]
        for start in range(0, count, EVENTS_A_REQUEST):
            answer = call(f"{server.tracking}/events", json.dumps(joins[start : start + EVENTS_A_REQUEST]))
            if any(result["code"] != 200 for result in json.loads(answer)["results"]):
                raise RuntimeError("an experiment was not created")
        server.wait_for_fold()


def spread_load(store: str, seconds: int) -> Load:
    with empty_store(store) as location:
        create_experiments(location, SPREAD)
        with splitmap(location) as server:
            load = wrk(server.tracking, "spread", seconds)
            reports = (server.api(f"/experiments/x{number}/report") for number in range(SPREAD))
            counted = sum(report["participants"] for report in reports) - SPREAD
            # wrk hangs up on its last requests.
            if not load.requests <= counted <= load.requests + CONNECTIONS:
                raise RuntimeError(f"the reports have {counted} participants of {load}")
            if server.metric("journal_lag_seconds") > 15:
                raise RuntimeError("folding fell behind")
            return load


def spread(options: Options) -> None:
    """Long enough, by default, for each experiment to be folded several times."""
    seconds = max(2, options.seconds // 2)
    for store in STORES:
        contenders: dict[str, Callable[[], Load]] = {
            "one": partial(on_empty, store, "new", seconds),
            "many": partial(spread_load, store, seconds),
        }
        loads = alternate(options.rounds, contenders)
        work = f"New clients over {SPREAD} experiments, {store}"
        show(work, rate(loads["many"]), "requests/s", "in one", rate(loads["one"]))


def redis_commands(location: str) -> int:
    """Those inside scripts count too."""
    stats = subprocess.check_output(["redis-cli", "-u", location, "INFO", "stats"], text=True)
    return next(int(line.split(":")[1]) for line in stats.split() if line.startswith("total_commands_"))


def flags(options: Options) -> None:
    """Any request that fails ends the run."""
    with empty_store("redis") as location:
        create_experiments(location, FLAGS)
        with splitmap(location) as server:
            # Folding and projection each look at every experiment once after a start.
            time.sleep(SETTLING_SECONDS)
            before = redis_commands(location)
            time.sleep(options.seconds)
            idle = (redis_commands(location) - before) / options.seconds
            show(f"Idle with {FLAGS:,} experiments, redis", idle, "commands/s")

            context = json.dumps({"context": {"targetingKey": "first"}})
            found = json.loads(call(f"{server.tracking}/ofrep/v1/evaluate/flags", context))["flags"]
            if sum(flag.get("reason") == "SPLIT" for flag in found) != FLAGS:
                raise RuntimeError("the answer lacks flags")
            loads = [wrk(server.tracking, "flags", options.short_seconds) for _ in range(options.rounds)]
            show(f"All {FLAGS:,} flags, redis", rate(loads), "requests/s")
            show(f"All {FLAGS:,} flags, redis, p99", p99(loads), "ms")
