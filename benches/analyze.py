"""`splitmap analyze` beside tea-tasting on Polars, as whole processes."""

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
from measure import Options, alternate, show

TEA_TASTING = """
import sys, polars, tea_tasting as tt
metrics = {name: tt.Mean(name) for name in ("converted", "revenue")}
print(tt.Experiment(metrics, variant="arm").analyze(polars.read_csv(sys.argv[1]), control="control"))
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
    with TemporaryDirectory() as folder:
        file = str(Path(folder, "experiment.csv"))
        pl.DataFrame(columns).write_csv(file)
        commands = {
            "ours": [
                os.environ["SPLITMAP_BIN"],
                "analyze",
                file,
                "--alternative=arm",
                "--kpi=converted",
                "--kpi=revenue",
            ],
            "theirs": [sys.executable, "-c", TEA_TASTING, file],
        }
        runs = alternate(
            options.rounds, {name: partial(seconds_and_megabytes, each) for name, each in commands.items()}
        )
    for index, (what, unit) in enumerate((("time", "s"), ("memory", "MB"))):
        ours, theirs = (statistics.median(run[index] for run in runs[name]) for name in commands)
        show(f"`analyze` on {rows:,} rows, {what}", ours, unit, "tea-tasting", theirs)
