"""Bytes a participant, and how a query's cost follows what it selects."""

import random
from functools import partial
from pathlib import Path

import redis
from data import BACKFILL, send, simulate
from measure import Options, medians, milliseconds, show
from pyroaring import BitMap
from servers import STORES, Splitmap, empty_store, splitmap


def timed(server: Splitmap, path: str) -> float:
    return milliseconds(lambda: server.api(path))


def timed_cold(location: str, path: str) -> float:
    with splitmap(location) as server:
        server.api("/experiments/rows")
        return timed(server, path)


def bitmaps(options: Options) -> None:
    size = options.participants // 10
    experiment = simulate("year", size, days=365, arms=2, kpis=1, groups=1)
    with empty_store("redis") as location, splitmap(location) as server:
        send(server, experiment)
        server.wait_for_fold()
        client = redis.Redis.from_url(location)
        keys = [*client.scan_iter("sxp:p:*", 1000), *client.scan_iter("sxp:c:*:users:*", 1000)]
        stored = client.mget(keys)
        # Sixpack keeps one bit for every id up to the highest in the key.
        raw = sum(BitMap.deserialize(each).max() // 8 + 1 for each in stored)
        show(
            "p and c bitmaps of a year", sum(map(len, stored)) / 1e6, "MB", "Sixpack's, calculated", raw / 1e6
        )
        show("Redis memory a participant", client.info("memory")["used_memory"] / size, "bytes")
    with empty_store("embedded") as location:
        with splitmap(location) as server:
            send(server, experiment)
            server.wait_for_fold()
        used = sum(file.stat().st_blocks * 512 for file in Path(location).rglob("*"))
        show("Embedded disk a participant", used / size, "bytes")


def selections(options: Options) -> None:
    for rows in (50_000, options.participants // 2):
        select_from(options, rows)


def select_from(options: Options, rows: int) -> None:
    """A fifth of the rows are conversions."""
    experiment = simulate("rows", rows * 4 // 5, days=90, arms=3, kpis=5, groups=1)
    queries = {
        "everything": "",
        "one KPI": "kpi=k0",
        "14 days": "from=2025-03-18&to=2025-03-31",
        "one day": "from=2025-03-31&to=2025-03-31",
    }
    paths = {name: f"/experiments/rows/report?{query}" for name, query in queries.items()}
    for store in STORES:
        with empty_store(store) as location:
            with splitmap(location, BACKFILL) as server:
                show(f"{rows:,} rows, {store}: load", milliseconds(partial(send, server, experiment)), "ms")
                server.wait_for_fold()
            times = medians(
                2 * options.rounds + 1,
                {name: partial(timed_cold, location, path) for name, path in paths.items()},
            )
        for name in list(queries)[1:]:
            show(f"{rows:,} rows, {store}: {name}", times[name], "ms", "everything", times["everything"])


def find_one(server: Splitmap, experiment: str) -> float:
    return timed(server, f"/experiments/{experiment}/participants?segment=group:{random.randrange(1000)}")


def lookup(options: Options) -> None:
    sizes = {"few": 1000, "many": options.participants // 10}
    for store in STORES:
        with empty_store(store) as location, splitmap(location) as server:
            for name, size in sizes.items():
                send(server, simulate(name, size, days=30, arms=2, kpis=1, groups=size))
            server.wait_for_fold()
            times = medians(100, {name: partial(find_one, server, name) for name in sizes})
        show(f"One value among {sizes['many']:,}, {store}", times["many"], "ms", "among 1,000", times["few"])
