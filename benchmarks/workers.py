"""Throughput of two Ray workers on two cores, against one on one. Each time is the whole command's, Ray's start too.

It also times a bare matrix product on one core and on two, which shows what the machine itself allows.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from footage import sample_project

SECONDS_EACH = 40
BARE = """
import time, torch
torch.set_num_threads(1)
matrix, products, started = torch.randn(768, 768), 0, time.monotonic()
while time.monotonic() < started + 15:
    matrix @ matrix
    products += 1
print(products)
"""


def bare_products(cores: list[int]) -> int:
    command = [sys.executable, "-c", BARE]
    running = [
        subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=partial(os.sched_setaffinity, 0, [core]))
        for core in cores
    ]
    return sum(int(process.communicate()[0]) for process in running)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--videos", type=int, default=50, help=f"of {SECONDS_EACH} s each")
    videos, cores = parser.parse_args().videos, sorted(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as folder:
        project = sample_project(Path(folder), videos, SECONDS_EACH)
        seconds = {}
        for workers in (2, 1):
            command = [sys.executable, "-P", "-m", "videoprose.pipeline", "run", "--to", "features", *project]
            command += ["--out", f"out-{workers}", "--executor", "ray", "--set", f"workers={workers}"]
            # Unpinned, a lone worker would use the second core too.
            pin, started = partial(os.sched_setaffinity, 0, cores[:workers]), time.monotonic()
            subprocess.run([*command, "--set", "device=cpu"], cwd=folder, check=True, preexec_fn=pin)
            seconds[workers] = time.monotonic() - started
    print(f"one worker {seconds[1]:.0f} s, two {seconds[2]:.0f} s: {seconds[1] / seconds[2]:.2f}× the throughput")
    print(f"a bare matrix product on two cores: {bare_products(cores[:2]) / bare_products(cores[:1]):.2f}×")


if __name__ == "__main__":
    main()
