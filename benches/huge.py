"""Ten times the large experiment on the embedded store, imported as ten files."""

import math
from functools import partial

import polars as pl
from data import Experiment, deliver, simulate
from large import GROUPS, KPIS, timed_report
from measure import Options, medians, milliseconds, show
from servers import Splitmap, empty_store, splitmap

FILES = 10


def load(server: Splitmap, part: Experiment) -> None:
    """Each file has the same rows for other clients, whose ids ascend."""
    for number in range(FILES):
        user = pl.format("u{}-{}", pl.lit(number), pl.col("id").cast(pl.String).str.zfill(9))
        deliver(server, part, f"part-{number}", user)


def check_counts(server: Splitmap, part: Experiment) -> None:
    report = server.api("/experiments/load/report")
    arms = [arm for kpi in report["kpis"] for arm in kpi["alternatives"]]
    if (
        report["participants"] != FILES * len(part.participants)
        or sum(arm["converters"] for arm in arms) != FILES * len(part.conversions)
        or not math.isclose(
            sum(arm["magnitudes"]["sum"] for arm in arms), FILES * float(part.conversions["value"].sum())
        )
    ):
        raise RuntimeError("the report differs from the files")


def huge(options: Options) -> None:
    part = simulate("load", options.participants, days=90, arms=3, kpis=KPIS, groups=GROUPS)
    size = f"{FILES * options.participants:,} participants"
    with empty_store("embedded") as location:
        with splitmap(location) as server:
            show(f"Importing {size}", milliseconds(partial(load, server, part)) / 1000, "s")
            show("Peak memory while importing them", server.memory_mb("VmHWM"), "MB")
        with splitmap(location) as server:
            show(f"First report on {size}", timed_report(server), "ms")
            check_counts(server, part)
            groups = iter(range(GROUPS))
            asks = {"full": lambda: timed_report(server), "new": lambda: timed_report(server, next(groups))}
            times = medians(min(2 * options.rounds + 1, GROUPS), asks)
            show(f"Full report on {size}", times["full"], "ms")
            show("A new 5% segment of them", times["new"], "ms")
            show("Peak memory while reporting on them", server.memory_mb("VmHWM"), "MB")
