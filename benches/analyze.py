"""Files: `splitmap analyze` beside tea-tasting on Polars, and how it and `import` grow."""

import os
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from data import client, simulate
from measure import Options, alternate, show
from servers import STORES, empty_store, splitmap

TEA_TASTING = """
import sys, polars, tea_tasting as tt
metrics = {name: tt.Mean(name) for name in ("converted", "revenue")}
scan = polars.scan_parquet if sys.argv[1].endswith(".parquet") else polars.scan_csv
print(tt.Experiment(metrics, variant="arm").analyze(scan(sys.argv[1]), control="control"))
"""

# A child's peak memory starts from its parent's, so a small process starts it.
WATCH = """
import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(usage.ru_maxrss)
sys.exit(status != 0)
"""


def seconds_and_megabytes(command: list[str]) -> tuple[float, float]:
    started = time.perf_counter()
    kilobytes = int(subprocess.check_output([sys.executable, "-S", "-c", WATCH, *command]))
    return time.perf_counter() - started, kilobytes * 1024 / 1e6


def analyze(options: Options) -> None:
    rows, random = options.participants // 2, np.random.default_rng(1)
    converted = random.random(rows) < 0.05
    columns = {
        "user": np.arange(rows),
        "arm": random.choice(["control", "treatment"], rows),
        "converted": converted.astype(np.int8),
        "revenue": np.where(converted, random.lognormal(3.5, 0.8, rows).round(2), 0),
    }
    table = pl.DataFrame(columns)
    with TemporaryDirectory() as folder:
        csv, parquet = Path(folder, "experiment.csv"), Path(folder, "experiment.parquet")
        table.write_csv(csv)
        table.write_parquet(parquet)
        beside_tea_tasting(options, csv, f"{rows:,} rows of CSV")
        beside_tea_tasting(options, parquet, f"{rows:,} rows of Parquet")


def beside_tea_tasting(options: Options, file: Path, title: str) -> None:
    columns = ["--alternative=arm", "--kpi=converted", "--kpi=revenue"]
    commands = {
        "ours": [os.environ["SPLITMAP_BIN"], "analyze", str(file), *columns],
        "theirs": [sys.executable, "-c", TEA_TASTING, str(file)],
    }
    runs = alternate(
        options.rounds, {name: partial(seconds_and_megabytes, each) for name, each in commands.items()}
    )
    for index, (what, unit) in enumerate((("time", "s"), ("memory", "MB"))):
        ours, theirs = (statistics.median(run[index] for run in runs[name]) for name in commands)
        show(f"`analyze` on {title}, {what}", ours, unit, "tea-tasting", theirs)


def scale(options: Options) -> None:
    """A file with client ids and times, at two sizes. One round, and the server's own memory for an import."""
    columns = ["--alternative=arm", "--control=0", "--client=user", "--time=second", "--kpi=revenue"]
    results: dict[str, list[tuple[float, float]]] = {}
    for rows in (options.participants // 10, options.participants):
        experiment = simulate("file", rows, days=90, arms=2, kpis=1, groups=1)
        table = experiment.participants.join(
            experiment.conversions.select("id", revenue="value"), on="id", how="left"
        )
        with TemporaryDirectory() as folder:
            file, binary = str(Path(folder, "experiment.csv")), os.environ["SPLITMAP_BIN"]
            table.select("arm", "second", "revenue", user=client(pl.col("id"))).write_csv(file)
            results.setdefault("`analyze`", []).append(
                seconds_and_megabytes([binary, "analyze", file, *columns])
            )
            for store in STORES:
                with empty_store(store) as location, splitmap(location) as server:
                    target = ["--experiment=file", "--chunk=all", f"--url={server.dashboard}"]
                    seconds, _ = seconds_and_megabytes([binary, "import", file, *columns, *target])
                    results.setdefault(f"`import`, {store}", []).append((seconds, server.memory_mb("VmHWM")))
    for name, (small, large) in results.items():
        for index, unit in enumerate(("s", "MB")):
            show(f"{name}, {options.participants:,} clients", large[index], unit, "a tenth", small[index])
