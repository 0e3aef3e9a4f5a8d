"""Clocks that the benchmarks share."""

import statistics
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import psutil


def cpu_seconds() -> float:
    """Of this process and its children, living or ended."""
    process = psutil.Process()
    return sum(sum(each.cpu_times()[:4]) for each in (process, *process.children(recursive=True)))


class Cost(NamedTuple):
    cpu_seconds: float
    peak_bytes: int


def cost_of(command: Sequence[object]) -> Cost:
    """Of a command and its children together."""
    before, peak = sum(psutil.Process().cpu_times()[2:4]), 0
    process = psutil.Popen(list(map(str, command)), stdout=sys.stderr)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children(recursive=True))))
        time.sleep(0.1)
    if process.returncode:
        raise SystemExit(process.returncode)
    return Cost(sum(psutil.Process().cpu_times()[2:4]) - before, peak)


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
