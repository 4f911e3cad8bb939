"""Rounds, medians and the lines of the result."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Options:
    rounds: int
    seconds: int
    participants: int

    @property
    def short_seconds(self) -> int:
        return max(2, self.seconds // 6)


def alternate(rounds: int, contenders: dict[str, Callable[[], T]]) -> dict[str, list[T]]:
    """Each round runs every contender once, so that a slow minute hits all alike."""
    results: dict[str, list[T]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            results[name].append(run())
    return results


def medians(rounds: int, contenders: dict[str, Callable[[], float]]) -> dict[str, float]:
    return {name: statistics.median(values) for name, values in alternate(rounds, contenders).items()}


def milliseconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return (time.perf_counter() - started) * 1000


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def show(work: str, ours: float, unit: str, peer: str = "", theirs: float = 0) -> None:
    """A row of a Markdown table. The ratio is ours over theirs."""
    beside = f"{peer}: {figure(theirs)} | {figure(ours / theirs)}" if peer else " | "
    print(f"| {work} | {figure(ours)} {unit} | {beside} |", flush=True)
