"""Small changes of an imported experiment, beside the same in one that is a tenth of its size."""

import itertools
import json
import urllib.request

import polars as pl
from data import DAY, FIRST_SECOND, client, simulate
from measure import Options, medians, milliseconds, show
from servers import STORES, Splitmap, call, empty_store, splitmap

SIZE = 1_500_000
# How many values each attribute has.
ATTRIBUTES = {"device": 3, "plan": 5, "channel": 12, "country": 50, "city": 2000, "account": 50_000}
PEOPLE = "client=user&time=time&alternative=arm&control=a" + "".join(
    f"&attribute={name}" for name in ATTRIBUTES
)
ORDERS = "client=user&time=time&event=kpi&value=value"


def deliver(server: Splitmap, chunk: str, columns: str, rows: pl.DataFrame) -> None:
    path = f"/api/v1/experiments/load/deliveries?chunk={chunk}&{columns}"
    call(server.dashboard + path, rows.write_csv())


def erase(server: Splitmap, user: str) -> None:
    request = urllib.request.Request(f"{server.dashboard}/api/v1/client?id={user}", method="DELETE")
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
        if json.load(answer)["experiments"] != ["load"]:
            raise RuntimeError(f"{user} was not erased")


def tables(size: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The participants are in no order of time, as in a warehouse's export."""
    experiment = simulate("load", size, days=90, arms=3, kpis=3, groups=1)
    common = {"user": client(pl.col("id")), "time": pl.col("second")}
    attributes = {
        name: pl.format(f"{name}-{{}}", pl.col("id").hash(seed) % count)
        for seed, (name, count) in enumerate(ATTRIBUTES.items())
    }
    arm = pl.lit("abc").str.slice(pl.col("arm"), 1)
    people = experiment.participants.select(arm=arm, **common, **attributes)
    return people.sample(fraction=1, shuffle=True, seed=1), experiment.conversions.select(
        "kpi", "value", **common
    )


def times(store: str, size: int, rounds: int) -> dict[str, float]:
    people, orders = tables(size)
    numbers = itertools.count()

    def order(chunk: str | None) -> float:
        number = next(numbers)
        row = people.slice(number, 1).select(
            "user", time=FIRST_SECOND + 90 * DAY, kpi=pl.lit("k0"), value=7.125 + number
        )
        return milliseconds(lambda: deliver(server, chunk or f"order{number}", ORDERS, row))

    def participant() -> float:
        number = next(numbers)
        row = people.slice(number, 1).with_columns(user=pl.lit(f"new-{number}"))
        return milliseconds(lambda: deliver(server, f"person{number}", PEOPLE, row))

    with empty_store(store) as location, splitmap(location) as server:
        deliver(server, "people", PEOPLE, people)
        deliver(server, "orders", ORDERS, orders)
        order("replaced")
        found = medians(
            2 * rounds + 1,
            {
                "Delivering one conversion": lambda: order(None),
                "Replacing one conversion": lambda: order("replaced"),
                "Delivering one participant": participant,
                "Erasing one participant": lambda: milliseconds(
                    lambda: erase(server, people["user"][next(numbers)])
                ),
            },
        )
        verified = json.loads(call(f"{server.dashboard}/api/v1/verify", ""))
        if any(each["findings"] or each.get("error") for each in verified["experiments"]):
            raise RuntimeError(f"verify found {verified}")
    return found


def changes(options: Options) -> None:
    size = min(SIZE, options.participants)
    for store in STORES:
        small = times(store, size // 10, options.rounds)
        for work, large in times(store, size, options.rounds).items():
            show(f"{work} in {size:,}, {store}", large, "ms", f"in {size // 10:,}", small[work])
