"""Seeded, simulated experiments, and sending them through `POST /events` or as files."""

import os
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from servers import Splitmap, call

FIRST_SECOND = 1_735_689_600  # 2025-01-01
DAY = 86_400
EVENTS_A_REQUEST = 1000
# Months of events at once make Redis pause for its folds, and a request must outwait them.
BACKFILL = "--store-timeout-ms=5000"


@dataclass(frozen=True)
class Experiment:
    name: str
    arms: int
    participants: pl.DataFrame
    """id, arm, second, group"""
    conversions: pl.DataFrame
    """id, kpi, second, value"""


def simulate(name: str, size: int, days: int, arms: int, kpis: int, groups: int) -> Experiment:
    """Clients arrive evenly, and 5% convert under each KPI, about a day later."""
    random = np.random.default_rng(1)
    ids = np.arange(size, dtype=np.int32)
    seconds = FIRST_SECOND + ids.astype(np.int64) * days * DAY // size
    columns = {"id": ids, "arm": random.integers(arms, size=size, dtype=np.int8), "second": seconds}
    participants = pl.DataFrame(columns | {"group": random.permutation(ids) % groups})
    conversions = []
    for kpi in range(kpis):
        who = ids[random.random(size) < 0.05]
        delays = random.exponential(DAY, len(who)).astype(np.int64)
        values = random.lognormal(3.5, 0.8, len(who)).round(2)
        conversions.append(
            pl.DataFrame({"id": who, "kpi": f"k{kpi}", "second": seconds[who] + delays, "value": values})
        )
    return Experiment(name, arms, participants, pl.concat(conversions).sort("second"))


def client(ids: pl.Expr) -> pl.Expr:
    """36 characters in no order, like a UUID."""
    return pl.format("{}-{}", ids.hash().cast(pl.String).str.zfill(20), ids.cast(pl.String).str.zfill(15))


def bodies(table: pl.DataFrame, event: pl.Expr) -> Iterator[str]:
    for part in table.iter_slices(100 * EVENTS_A_REQUEST):
        for events in part.select(event.struct.json_encode()).iter_slices(EVENTS_A_REQUEST):
            yield f"[{events.to_series().str.join(',').item()}]"


def post_all(server: Splitmap, requests: Iterator[str]) -> None:
    def post(body: str) -> None:
        if b'"failed"' in (answer := call(f"{server.tracking}/events", body)):
            raise RuntimeError(answer[:500])

    with ThreadPoolExecutor(3) as pool:
        while some := list(islice(requests, 100)):
            list(pool.map(post, some))


def send(server: Splitmap, experiment: Experiment) -> None:
    """The alternatives are forced, so that a peer can be given the same experiment."""
    alternatives = "".join(f"&alternatives={'abc'[arm]}" for arm in range(experiment.arms))
    call(
        f"{server.tracking}/participate?experiment={experiment.name}{alternatives}&client_id=-&prefetch=true"
    )
    common = {
        "experiment": pl.lit(experiment.name),
        "client_id": client(pl.col("id")),
        "datetime": pl.col("second"),
    }
    forced = {"force": pl.lit("abc").str.slice(pl.col("arm"), 1), "record_force": pl.lit(True)}
    arrival = pl.struct(
        type=pl.lit("participate"), attr=pl.struct(pl.col("group").cast(pl.String)), **forced, **common
    )
    conversion = pl.struct("kpi", "value", type=pl.lit("convert"), **common)
    post_all(server, bodies(experiment.participants, arrival))
    post_all(server, bodies(experiment.conversions, conversion))


def import_table(server: Splitmap, experiment: str, chunk: str, rows: pl.DataFrame, *flags: str) -> None:
    """The rows have the columns `arm`, `second` and `group`, and those that `flags` name."""
    columns = ["--alternative=arm", "--control=a", "--time=second", "--attribute=group"]
    target = [f"--experiment={experiment}", f"--chunk={chunk}", f"--url={server.dashboard}"]
    with TemporaryDirectory() as folder:
        file = Path(folder, "rows.csv")
        rows.with_columns(arm=pl.lit("abc").str.slice(pl.col("arm"), 1)).write_csv(file)
        command = [os.environ["SPLITMAP_BIN"], "import", str(file), *columns, *flags, *target]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def deliver(server: Splitmap, experiment: Experiment) -> None:
    """As one log of exposures and conversions."""
    exposures = experiment.participants.with_columns(kpi=pl.lit("seen"))
    rows = pl.concat([exposures, experiment.conversions], how="diagonal").with_columns(
        id=client(pl.col("id"))
    )
    flags = ["--client=id", "--event=kpi", "--exposure=seen", "--value=value", "--primary=k0"]
    import_table(server, experiment.name, "all", rows, *flags)
