"""A command's time with the default threads and with one, on an idle machine and beside other work.

python benchmarks/busy_machine.py caption VIDEO
python benchmarks/busy_machine.py run --features FEATURES.h5 --annotations CAPTIONS.csv --to train
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

from timing import side_by_side

from videoprose.pipeline.engine.worker import usable_cores

ROUNDS = 3
SETUPS = {"one thread": {"OMP_NUM_THREADS": "1"}, "the default": {}}
SPINNING = {"GOMP_SPINCOUNT": "300000"}  # as OpenMP waits if it is left alone. It can be slow, so it has one round.


def run(arguments: Sequence[str], variables: dict[str, str]) -> None:
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("OMP_", "GOMP_"))}
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-P", "-m", "videoprose.pipeline", *arguments, "--out", out, "--executor", "local"]
        subprocess.run(command, env=environment | variables, check=True, capture_output=True)


@contextmanager
def other_work(processes: int) -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(processes):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(process.kill)
        yield


def main(arguments: Sequence[str]) -> None:
    for processes in (0, 1, usable_cores()):
        with other_work(processes):
            contestants = {name: partial(run, arguments, variables) for name, variables in SETUPS.items()}
            one, default = side_by_side(contestants, ROUNDS, time.monotonic).values()
            (spinning,) = side_by_side({"spinning": partial(run, arguments, SPINNING)}, 1, time.monotonic).values()
        times = f"one thread {one:.1f} s, the default {default:.1f} s ({default / one:.2f}×), spinning {spinning:.1f} s"
        print(f"Beside {processes} busy processes: {times}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
