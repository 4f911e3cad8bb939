"""The longest time for which Redis serves nobody else, in one large experiment."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import polars as pl
import redis
from data import Experiment, send
from measure import milliseconds, show
from servers import Splitmap, splitmap

FOLDS = 3
NEWCOMERS = 2000


@contextmanager
def watching(location: str, work: str) -> Iterator[None]:
    """Shows the slowest command of the block, and the longest wait of a client who sends only PING.

    The second also covers pipelines, the append-only file, forks, and waiting for a processor.
    """
    client = redis.Redis.from_url(location)
    client.config_set("slowlog-log-slower-than", 1000)
    client.config_set("slowlog-max-len", 1_000_000)
    client.slowlog_reset()
    done = threading.Event()

    def probe() -> float:
        longest = 0.0
        while not done.is_set():
            longest = max(longest, milliseconds(client.ping))
            time.sleep(0.002)
        return longest

    with ThreadPoolExecutor(1) as pool:
        probing = pool.submit(probe)
        try:
            yield
        finally:
            done.set()
    # Emptying a long log is slow itself.
    entries = [entry for entry in client.slowlog_get(-1) if not entry["command"].startswith(b"SLOWLOG")]
    slowest = max((entry["duration"] for entry in entries), default=1000)
    show(f"Redis's slowest command {work}", slowest / 1000, "ms")
    show(f"Redis's slowest PING {work}", probing.result(), "ms")


def newcomers(experiment: Experiment, fold: int) -> Experiment:
    """Clients like the last ones, with a conversion under each KPI, so that a fold changes every large bitmap."""
    new_ids = pl.col("id") + (1 << 30) + fold * NEWCOMERS
    participants = experiment.participants.tail(NEWCOMERS).with_columns(new_ids)
    kpis = experiment.conversions.select(pl.col("kpi").unique())
    buyers = participants.head(100).select("id", "second", value=pl.lit(9.5))
    return replace(experiment, participants=participants, conversions=buyers.join(kpis, how="cross"))


def longest_pause(server: Splitmap, location: str, experiment: Experiment) -> None:
    """`server` has been sent `experiment`, on the Redis at `location`. This adds some participants to it."""
    with watching(location, "in folds"):
        for fold in range(FOLDS):
            send(server, newcomers(experiment, fold))
            server.wait_for_fold()
    with splitmap(location) as cold, watching(location, "in a first report and a breakdown"):
        cold.api(f"/experiments/{experiment.name}/report?segment=group:0")
        cold.api(f"/experiments/{experiment.name}/breakdown?by=group&kpi=k0")
