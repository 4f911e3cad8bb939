"""Tracking under wrk: one thread, 64 connections."""

import itertools
import json
import statistics
import subprocess
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from measure import Options, alternate, show
from servers import STORES, Splitmap, call, ceiling, empty_store, sixpack, splitmap

CONNECTIONS = 64
EVENTS_A_REQUEST = 100
RUNS = itertools.count(1)


@dataclass(frozen=True)
class Load:
    requests: int
    seconds: float
    p99_ms: float
    errors: int
    clients: int
    conversions: int


def wrk(url: str, kind: str, seconds: int) -> Load:
    script = str(Path(__file__).with_name("load.lua"))
    flags = ["-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--timeout", "10s", "-s", script]
    output = subprocess.check_output(["wrk", *flags, url, "--", kind, str(next(RUNS))], text=True)
    load = Load(**json.loads(output.splitlines()[-1]))
    if load.errors:
        raise RuntimeError(f"{load.errors} requests failed:\n{output}")
    return load


def counts(server: Splitmap) -> tuple[int, int]:
    """Participants and magnitudes."""
    call(
        f"{server.tracking}/participate?experiment=load&alternatives=a&alternatives=b&alternatives=c&client_id=first"
    )
    report = server.api("/experiments/load/report")
    magnitudes = [
        arm["magnitudes"] for kpi in report["kpis"] if kpi["name"] == "buy" for arm in kpi["alternatives"]
    ]
    return report["participants"], sum(each["count"] for each in magnitudes if each)


def checked_load(server: Splitmap, kind: str, seconds: int) -> Load:
    """wrk hangs up on its last requests. Of new clients, every acknowledged one must be in the report."""
    before = counts(server)
    load = wrk(server.tracking, kind, seconds)
    participants, magnitudes = (now - then for now, then in zip(counts(server), before, strict=True))
    missing = load.clients - participants, load.conversions - magnitudes
    events = EVENTS_A_REQUEST if kind == "events" else 1
    acknowledged = 0 if kind == "mix" else load.requests * events
    if min(missing) < 0 or sum(missing) > CONNECTIONS * events or participants < acknowledged:
        raise RuntimeError(f"the report has {participants} and {magnitudes} of {load}")
    if server.metric("journal_lag_seconds") > 15:
        raise RuntimeError("folding fell behind")
    return load


def on_empty(store: str, kind: str, seconds: int) -> Load:
    with empty_store(store) as location, splitmap(location) as server:
        return checked_load(server, kind, seconds)


def on_ceiling(seconds: int) -> Load:
    with ceiling() as url:
        return wrk(url, "new", seconds)


def on_sixpack(kind: str, seconds: int) -> Load:
    with sixpack() as url:
        return wrk(url, kind, seconds)


def rate(loads: list[Load]) -> float:
    return statistics.median(load.requests / load.seconds for load in loads)


def p99(loads: list[Load]) -> float:
    return statistics.median(load.p99_ms for load in loads)


def new_clients(options: Options) -> None:
    peers = {
        "ceiling": partial(on_ceiling, options.seconds),
        "Sixpack": partial(on_sixpack, "new", options.short_seconds),
    }
    ours = {store: partial(on_empty, store, "new", options.seconds) for store in STORES}
    loads = alternate(options.rounds, {**peers, **ours})
    for store in STORES:
        for peer in peers:
            show(f"New clients, {store}", rate(loads[store]), "requests/s", peer, rate(loads[peer]))
        show(f"New clients, {store}, p99", p99(loads[store]), "ms", "ceiling", p99(loads["ceiling"]))


def mix(options: Options) -> None:
    ours = {store: partial(on_empty, store, "mix", options.short_seconds) for store in STORES}
    loads = alternate(options.rounds, {"Sixpack": partial(on_sixpack, "mix", options.short_seconds), **ours})
    for store in STORES:
        show(f"Mix, {store}", rate(loads[store]), "requests/s", "Sixpack", rate(loads["Sixpack"]))


def events(options: Options) -> None:
    for store in STORES:
        loads = alternate(
            options.rounds,
            {kind: partial(on_empty, store, kind, options.short_seconds // 2) for kind in ("new", "events")},
        )
        show(
            f"`POST /events`, {store}",
            rate(loads["events"]) * EVENTS_A_REQUEST,
            "events/s",
            "single requests",
            rate(loads["new"]),
        )
