"""Ten times the large experiment on the embedded store, imported without client ids. A report reads none."""

import itertools
import math

import polars as pl
from data import Experiment, import_table, simulate
from large import GROUPS, KPIS, timed_report
from measure import Options, medians, milliseconds, show
from servers import Splitmap, call, empty_store, splitmap

FILES = 2
COPIES_A_FILE = 5
COPIES = FILES * COPIES_A_FILE


def load(server: Splitmap, large: Experiment) -> None:
    """A row for each participant, with a column for each KPI."""
    values = large.conversions.pivot("kpi", index="id", values="value")
    rows = large.participants.join(values, on="id", how="left", maintain_order="left").drop("id")
    rows = pl.concat([rows] * COPIES_A_FILE)
    flags = ["--client=none", "--empty=zero", *(f"--kpi=k{number}" for number in range(KPIS))]
    for number in range(FILES):
        import_table(server, "load", f"part-{number}", rows, *flags)


def check_counts(server: Splitmap, large: Experiment) -> None:
    report = server.api("/experiments/load/report")
    arms = [arm for kpi in report["kpis"] for arm in kpi["alternatives"]]
    total = sum(arm["magnitudes"]["sum"] for arm in arms)
    if (
        report["participants"] != COPIES * len(large.participants)
        or sum(arm["converters"] for arm in arms) != COPIES * len(large.conversions)
        or not math.isclose(total, COPIES * float(large.conversions["value"].sum()))
    ):
        raise RuntimeError("the report differs from the files")


def reports(options: Options, server: Splitmap, large: Experiment) -> None:
    show(f"First report on {COPIES * len(large.participants):,} participants", timed_report(server), "ms")
    check_counts(server, large)
    groups, years = iter(range(GROUPS)), itertools.count(2030)
    rounds = min(2 * options.rounds + 1, GROUPS)
    asks = {"full": lambda: timed_report(server), "segment": lambda: timed_report(server, next(groups))}
    times = medians(rounds, asks)
    show("A full report on them", times["full"], "ms")
    show("A new 5% segment of them", times["segment"], "ms")
    # Another end makes the report pass over every conversion again, and count the participants too.
    path = f"{server.dashboard}/api/v1/experiments/load/report?as_of="
    anew = medians(rounds, {"anew": lambda: milliseconds(lambda: call(f"{path}{next(years)}-01-01"))})
    show("A full report with nothing kept", anew["anew"], "ms")
    show("Peak memory while reporting on them", server.memory_mb("VmHWM"), "MB")


def huge(options: Options) -> None:
    large = simulate("load", options.participants, days=90, arms=3, kpis=KPIS, groups=GROUPS)
    with empty_store("embedded") as location:
        with splitmap(location) as server:
            load(server, large)
            show("Peak memory while importing ten times as many", server.memory_mb("VmHWM"), "MB")
        with splitmap(location) as server:
            reports(options, server, large)
