"""CPU time of three whole commands in this release and in another, which take turns on one thread.

    python benchmarks/commands.py OTHER/bin/pipeline clips/ --out DIR [--clips 16] [--rounds 3]

They are a cold `caption` of one clip, a `search` of an indexed folder, and a `caption` of a batch, which runs once.
Both releases should have captioned something before, so that their downloads and caches are in place.
"""

import argparse
import os
import shutil
import statistics
from collections import defaultdict
from pathlib import Path

from releases import OURS, segments_in
from timing import cost_of

Seconds = dict[str, list[float]]  # by release, of each round


def report(work: str, seconds: Seconds) -> None:
    theirs, ours = (statistics.median(seconds[name]) for name in ("other", "ours"))
    rounds = {name: [round(each, 1) for each in some] for name, some in seconds.items()}
    print(f"{work}: {ours:.2f} CPU-seconds against {theirs:.2f}, {ours / theirs:.2f}×. Rounds: {rounds}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("other", type=Path)
    parser.add_argument("videos", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--clips", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    programs, clips = {"other": [options.other], "ours": OURS}, sorted(options.videos.iterdir())[: options.clips]

    def run(name: str, *arguments: object) -> float:
        return cost_of([*programs[name], *arguments, "--out", options.out / name, "--set=executor=local"]).cpu_seconds

    def caption(name: str, videos: list[Path]) -> float:
        shutil.rmtree(options.out / name, ignore_errors=True)
        return run(name, "caption", *videos)

    cold: Seconds = defaultdict(list)
    for name in list(programs) * options.rounds:
        cold[name].append(caption(name, clips[:1]))
    report("A cold caption of one clip", cold)

    search: Seconds = defaultdict(list)
    for name in programs:
        run(name, "search", "a man")  # which indexes the folder
    for name in list(programs) * options.rounds:
        search[name].append(run(name, "search", "a man"))
    report("A search", search)

    batch: Seconds = {}
    for name in programs:
        seconds = caption(name, clips)
        scenes = sum(map(len, segments_in(options.out / name).values()))
        batch[name] = [seconds / scenes]
    report(f"A scene, in a batch of {scenes}", batch)


if __name__ == "__main__":
    main()
