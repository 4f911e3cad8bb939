"""The first report on data that came in thousands of small folds, beside a backfill of the same rows."""

import statistics
import time
from dataclasses import replace

import polars as pl
from data import DAY, FIRST_SECOND, Experiment, send, simulate
from measure import Options, milliseconds, show
from servers import STORES, empty_store, splitmap

DAYS = 90
FOLDS = 30 * DAYS
FOLD_MS = 10
# Small blocks pile up until the next compaction. So the last days are timed one by one.
TIMED_DAYS = 10


def between(experiment: Experiment, first: int, end: int) -> Experiment:
    """The events from one fold up to another."""
    start, stop = (FIRST_SECOND + fold * DAYS * DAY // FOLDS for fold in (first, end))
    within = pl.col("second").is_between(start, stop, closed="left")
    return replace(
        experiment,
        participants=experiment.participants.filter(within),
        conversions=experiment.conversions.filter(within),
    )


def trickle_in(location: str, experiment: Experiment, folds: range) -> None:
    """Compaction runs as much more often as folding does."""
    with splitmap(location, f"--fold-ms={FOLD_MS}") as server:
        for fold in folds:
            send(server, between(experiment, fold, fold + 1))
            time.sleep(FOLD_MS / 1000)
        server.wait_for_fold()


def first_report(location: str, rounds: int, participants: int) -> float:
    times = []
    for _ in range(2 * rounds + 1):
        with splitmap(location) as server:
            times.append(milliseconds(lambda: server.api("/experiments/load/report")))
            if server.api("/experiments/load/report")["participants"] != participants:
                raise RuntimeError("the report lacks acknowledged participants")
    return statistics.median(times)


def trickle(options: Options) -> None:
    experiment = simulate("load", options.participants // 10, days=DAYS, arms=3, kpis=5, groups=20)
    for store in STORES:
        with empty_store(store) as trickled, empty_store(store) as backfilled:
            pairs = []
            first = 0
            for day in range(DAYS - TIMED_DAYS + 1, DAYS + 1):
                end = day * FOLDS // DAYS
                trickle_in(trickled, experiment, range(first, end))
                with splitmap(backfilled, "--fold-ms=2000") as server:
                    send(server, between(experiment, first, end))
                    server.wait_for_fold()
                count = between(experiment, 0, end).participants.height
                pairs.append([first_report(each, options.rounds, count) for each in (trickled, backfilled)])
                first = end
            pairs.sort(key=lambda pair: pair[0] / pair[1])
            for which, (ours, theirs) in (("median", pairs[TIMED_DAYS // 2]), ("worst", pairs[-1])):
                show(f"First report on small folds, {which} day, {store}", ours, "ms", "backfilled", theirs)
