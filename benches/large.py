"""One large experiment: reports beside DuckDB, and tracking beside an empty store."""

import itertools
import json
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from typing import Any

import duckdb
import polars as pl
from data import BACKFILL, DAY, Experiment, client, deliver, send, simulate
from measure import Options, alternate, medians, milliseconds, show
from pauses import longest_pause, watching
from servers import STORES, Splitmap, call, empty_store, splitmap
from tracking import Load, checked_load, on_empty, p99, rate

KPIS = 5
GROUPS = 20
FRESH = itertools.count()

# What a report is computed from, apart from its histograms: traffic and magnitudes by day, converters by
# their first day, and the moments and quantiles of participants' totals.
QUERIES = f"""
    SELECT arm, second // {DAY}, count(*) FROM participants WHERE {{where}} GROUP BY ALL;
    WITH joined AS MATERIALIZED (
      SELECT kpi, arm, id, c.second // {DAY} AS day, value
      FROM conversions c JOIN participants USING (id) WHERE {{where}}
    ), totals AS MATERIALIZED (
      SELECT kpi, arm, sum(value) AS total, count(*) AS orders, min(day) AS day FROM joined GROUP BY kpi, arm, id
    )
    SELECT 'days', kpi, arm, day, count(*), sum(value), [var_samp(value)] FROM joined GROUP BY kpi, arm, day
    UNION ALL SELECT 'firsts', kpi, arm, day, count(*), NULL, NULL FROM totals GROUP BY kpi, arm, day
    UNION ALL SELECT 'totals', kpi, arm, NULL, count(*), sum(total),
      [var_samp(total), var_samp(orders), covar_samp(total, orders)] || quantile_disc(total, [0.79, 0.8, 0.81])
    FROM totals GROUP BY kpi, arm
"""


class Duck:
    def __init__(self, experiment: Experiment) -> None:
        self.connection = duckdb.connect()
        for name, table in (
            ("participants", experiment.participants),
            ("conversions", experiment.conversions),
        ):
            self.connection.from_arrow(table.to_arrow()).create(name)

    def aggregates(self, group: int | None) -> list[Any]:
        where = "true" if group is None else f'"group" = {group}'
        return [
            row
            for query in QUERIES.format(where=where).split(";")
            for row in self.connection.sql(query).fetchall()
        ]


def report_path(group: int | None) -> str:
    return "/experiments/load/report" + ("" if group is None else f"?segment=group:{group}")


def check_agreement(server: Splitmap, duck: Duck, group: int | None) -> None:
    ours = {
        (kpi["name"], arm): each
        for kpi in server.api(report_path(group))["kpis"]
        for arm, each in enumerate(kpi["alternatives"])
    }
    totals = [row for row in duck.aggregates(group) if row[0] == "totals"]
    for _, kpi, arm, _, converters, total, _ in totals:
        found = ours.pop((kpi, arm))
        if found["converters"] != converters or not math.isclose(found["magnitudes"]["sum"], total):
            raise RuntimeError(f"Splitmap and DuckDB disagree on {kpi}")
    if ours:
        raise RuntimeError(f"only Splitmap has {list(ours)}")


def timed_report(server: Splitmap, group: int | None = None) -> float:
    return milliseconds(lambda: call(f"{server.dashboard}/api/v1{report_path(group)}"))


def conversion(client_id: str, kpi: int) -> dict[str, object]:
    return {"type": "convert", "experiment": "load", "client_id": client_id, "kpi": f"k{kpi}", "value": 9.5}


def fresh_report(server: Splitmap, clients: list[str], group: int | None = None) -> float:
    """After new participants, and for every KPI conversions of theirs and of these earlier clients."""
    events: list[dict[str, object]] = []
    for number in range(10 * KPIS):
        newcomer = {"experiment": "load", "client_id": f"fresh-{next(FRESH)}"}
        events += [{"type": "participate", **newcomer}, conversion(newcomer["client_id"], number % KPIS)]
    events += [conversion(earlier, kpi) for earlier in clients for kpi in range(KPIS)]
    call(f"{server.tracking}/events", json.dumps(events))
    return timed_report(server, group)


def clients_of_last(experiment: Experiment, days: int) -> list[str]:
    """A hundred of those who came in the last days, evenly spread."""
    lately = experiment.participants.filter(pl.col("second") > pl.col("second").max() - days * DAY)
    return list(lately.gather_every(len(lately) // 100).select(client(pl.col("id"))).to_series())


def first_report(location: str, recent: list[str]) -> float:
    with splitmap(location) as server:
        return fresh_report(server, recent)


def reports(options: Options, store: str, server: Splitmap, duck: Duck, experiment: Experiment) -> None:
    recent, scattered = clients_of_last(experiment, 3), clients_of_last(experiment, 90)
    for group in (None, 0):
        check_agreement(server, duck, group)
    ours, theirs = iter(range(1, GROUPS)), iter(range(1, GROUPS))
    times = medians(
        min(2 * options.rounds + 1, GROUPS - 1),
        {
            "full": lambda: fresh_report(server, recent),
            "duck": lambda: milliseconds(lambda: duck.aggregates(None)),
            "segment": lambda: fresh_report(server, recent, next(ours)),
            "duck segment": lambda: milliseconds(lambda: duck.aggregates(next(theirs))),
        },
    )
    # These come last, since every report takes them in anew until they are folded.
    times |= medians(2 * options.rounds + 1, {"scattered": lambda: fresh_report(server, scattered)})
    show(f"Full report, {store}", times["full"], "ms", "DuckDB", times["duck"])
    show(
        f"The same after conversions from every day, {store}",
        times["scattered"],
        "ms",
        "DuckDB",
        times["duck"],
    )
    show(f"New 5% segment, {store}", times["segment"], "ms", "DuckDB", times["duck segment"])


def load_during_reports(server: Splitmap, seconds: int) -> Load:
    done = threading.Event()

    def ask() -> None:
        while not done.is_set():
            server.api(report_path(None))
            time.sleep(0.1)

    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(ask)
        try:
            load = checked_load(server, "new", seconds)
        finally:
            done.set()
    asking.result()
    # The next contender must not share the machine with this one's last fold.
    server.wait_for_fold()
    return load


def tracking(options: Options, store: str, server: Splitmap) -> None:
    seconds = options.short_seconds
    loads = alternate(
        options.rounds,
        {
            "empty": partial(on_empty, store, "new", seconds),
            "full": partial(checked_load, server, "new", seconds),
            "reports": partial(load_during_reports, server, seconds),
        },
    )
    show(
        f"New clients in the large experiment, {store}",
        rate(loads["full"]),
        "requests/s",
        "empty store",
        rate(loads["empty"]),
    )
    show(f"p99 while reports run, {store}", p99(loads["reports"]), "ms", "without", p99(loads["full"]))


def large(options: Options) -> None:
    experiment = simulate("load", options.participants, days=90, arms=3, kpis=KPIS, groups=GROUPS)
    duck, recent = Duck(experiment), clients_of_last(experiment, 3)
    for store in STORES:
        with empty_store(store) as location:
            with splitmap(location, BACKFILL) as server:
                show(f"Memory when idle, {store}", server.memory_mb("VmRSS"), "MB")
                with watching(location, "in a backfill") if store == "redis" else nullcontext():
                    show(f"Backfill, {store}", milliseconds(partial(send, server, experiment)) / 1000, "s")
                    server.wait_for_fold()
                reports(options, store, server, duck, experiment)
                show(f"Peak memory while loading and reporting, {store}", server.memory_mb("VmHWM"), "MB")
                if store == "redis":
                    longest_pause(server, location, experiment)
            contenders: dict[str, Callable[[], float]] = {
                "first": partial(first_report, location, recent),
                "duck": lambda: milliseconds(lambda: duck.aggregates(None)),
            }
            times = medians(options.rounds, contenders)
            show(f"First report after a start, {store}", times["first"], "ms", "DuckDB", times["duck"])
            with splitmap(location) as server:
                tracking(options, store, server)
                show(f"Peak memory while tracking and reporting, {store}", server.memory_mb("VmHWM"), "MB")


def imported(options: Options) -> None:
    """The same experiment from a file. It takes no tracking, so nothing changes between its reports."""
    experiment = simulate("load", options.participants, days=90, arms=3, kpis=KPIS, groups=GROUPS)
    duck = Duck(experiment)
    theirs = partial(milliseconds, lambda: duck.aggregates(None))
    for store in STORES:
        with empty_store(store) as location, splitmap(location) as server:
            seconds = milliseconds(partial(deliver, server, experiment)) / 1000
            show(f"Writing and importing the file, {store}", seconds, "s")
            check_agreement(server, duck, None)
            times = medians(2 * options.rounds + 1, {"ours": partial(timed_report, server), "duck": theirs})
            show(f"Full report when imported, {store}", times["ours"], "ms", "DuckDB", times["duck"])
            show(f"Peak memory while importing and reporting, {store}", server.memory_mb("VmHWM"), "MB")
