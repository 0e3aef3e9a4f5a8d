"""Clocks that the benchmarks share."""

import statistics
import time
from collections.abc import Callable, Mapping

import psutil


def cpu_seconds() -> float:
    """Of this process and its children, living or ended."""
    process = psutil.Process()
    return sum(sum(each.cpu_times()[:4]) for each in (process, *process.children(recursive=True)))


def side_by_side(
    contestants: Mapping[str, Callable[[], object]], rounds: int, clock: Callable[[], float] = time.process_time
) -> dict[str, float]:
    """Each one's median seconds. They take turns, so that a busy moment falls on all alike."""
    seconds: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, run in contestants.items():
            started = clock()
            run()
            seconds[name].append(clock() - started)
    return {name: statistics.median(times) for name, times in seconds.items()}
