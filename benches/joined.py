"""One large experiment whose KPI reads tracked events, beside DuckDB's join of the same tables."""

import itertools
import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import duckdb
import numpy as np
import polars as pl
from data import BACKFILL, DAY, Experiment, bodies, client, post_all, send, simulate
from measure import Options, medians, milliseconds, show
from servers import STORES, Splitmap, call, empty_store, splitmap

EVENTS_A_PARTICIPANT = 5
LINKED_SHARE = 0.1
FRESH = itertools.count()

# Each participant's total and history, and their moments. A user's id is their device's, negated and less one.
QUERY = f"""
    WITH own AS (
      SELECT p.arm, p.id, e.value, e.second >= p.second AS counts
      FROM events e LEFT JOIN links l ON e.id = l.user JOIN participants p ON p.id = coalesce(l.device, e.id)
      WHERE e.second >= p.second OR (l.user IS NULL AND e.second >= p.second - 28 * {DAY})
    ), totals AS (
      SELECT arm, sum(value) FILTER (counts) AS total, sum(value) FILTER (NOT counts) AS history
      FROM own GROUP BY arm, id
    )
    SELECT arm, count(total), sum(total), var_samp(total), covar_samp(total, history),
      quantile_disc(total, [0.5, 0.9, 0.99])
    FROM totals GROUP BY arm ORDER BY arm
"""


@dataclass(frozen=True)
class Log:
    events: pl.DataFrame
    """id, second, value"""
    links: pl.DataFrame
    """device, user, second"""


def simulate_log(experiment: Experiment) -> Log:
    """A fifth of the events come before the exposure. A linked person's all come under their user id."""
    random = np.random.default_rng(2)
    size = len(experiment.participants)
    exposed = experiment.participants["second"].to_numpy()
    is_linked = random.random(size) < LINKED_SHARE
    who = random.integers(size, size=size * EVENTS_A_PARTICIPANT, dtype=np.int32)
    events = {
        "id": np.where(is_linked[who], -who - 1, who),
        "second": exposed[who] + random.integers(-2 * DAY, 8 * DAY, size=len(who)),
        "value": random.lognormal(3.5, 0.8, len(who)).round(2),
    }
    devices = np.flatnonzero(is_linked).astype(np.int32)
    links = {"device": devices, "user": -devices - 1, "second": exposed[devices] + 60}
    return Log(pl.DataFrame(events).sort("second"), pl.DataFrame(links))


def send_log(server: Splitmap, log: Log) -> None:
    common = {"type": pl.lit("track"), "datetime": pl.col("second")}
    ids = {"client_id": client(pl.col("user")), "anonymous_id": client(pl.col("device"))}
    post_all(server, bodies(log.links, pl.struct(event=pl.lit("login"), **ids, **common)))
    order = pl.struct("value", event=pl.lit("order"), client_id=client(pl.col("id")), **common)
    post_all(server, bodies(log.events, order))


def fresh_report(server: Splitmap) -> float:
    """After a new participant, link and event."""
    device = f"fresh-{next(FRESH)}"
    events = [
        {"type": "participate", "experiment": "load", "client_id": device},
        {"type": "track", "event": "order", "client_id": f"user-{device}", "anonymous_id": device},
    ]
    call(f"{server.tracking}/events", json.dumps(events))
    return milliseconds(lambda: server.api("/experiments/load/report"))


def first_report(location: str) -> float:
    with splitmap(location) as server:
        return fresh_report(server)


def check_agreement(server: Splitmap, duck: duckdb.DuckDBPyConnection) -> None:
    ours = server.api("/experiments/load/report")["kpis"][0]["alternatives"]
    for found, (_, converters, total, *_) in zip(ours, duck.sql(QUERY).fetchall(), strict=True):
        if found["converters"] != converters or not math.isclose(found["magnitudes"]["sum"], total):
            raise RuntimeError("Splitmap and DuckDB disagree")


def joined(options: Options) -> None:
    experiment = simulate("load", options.participants, days=90, arms=3, kpis=1, groups=1)
    experiment = Experiment("load", 3, experiment.participants, experiment.conversions.clear())
    log = simulate_log(experiment)
    duck = duckdb.connect()
    tables = {"participants": experiment.participants, "events": log.events, "links": log.links}
    for name, table in tables.items():
        duck.from_arrow(table.to_arrow()).create(name)
    theirs = partial(milliseconds, lambda: duck.sql(QUERY).fetchall())
    definition = {"name": "load", "alternatives": [{"name": arm} for arm in "abc"], "kpis": {"order": {}}}
    for store in STORES:
        with empty_store(store) as location:
            with splitmap(location, BACKFILL) as server:
                call(f"{server.dashboard}/api/v1/experiments", json.dumps(definition))
                send_log(server, log)
                send(server, experiment)
                server.wait_for_fold()
                check_agreement(server, duck)
                live: dict[str, Callable[[], float]] = {"ours": partial(fresh_report, server), "duck": theirs}
                times = medians(options.rounds, live)
                show(f"Report on tracked events, {store}", times["ours"], "ms", "DuckDB", times["duck"])
                show(f"Peak memory with tracked events, {store}", server.memory_mb("VmHWM"), "MB")
            times = medians(options.rounds, {"ours": partial(first_report, location), "duck": theirs})
            show(f"First report on tracked events, {store}", times["ours"], "ms", "DuckDB", times["duck"])
