"""What a second `Captioner.caption()` call on one clip costs, against that clip's share of a batch. In CPU-seconds.

    python benchmarks/captioner.py clips/ [--clips 4] [--rounds 2]

A first call on another clip loads the models. Each round then takes new clips, and captions them both in one call and
in a call each. The two take turns to go first. A call without `out` keeps no results, so neither finds the other's
work. It runs on any release.
"""

import argparse
from pathlib import Path

import psutil

from videoprose.pipeline import Captioner


def cpu_seconds() -> float:
    """Of this process and its decoders, running or ended."""
    process = psutil.Process()
    return sum(sum(each.cpu_times()[:4]) for each in (process, *process.children(recursive=True)))


def cost(captioner: Captioner, calls: list[list[Path]]) -> float:
    started = cpu_seconds()
    for clips in calls:
        captioner.caption(clips)
    return cpu_seconds() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("videos", type=Path)
    parser.add_argument("--clips", type=int, default=4, help="in each round")
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    first, *others = sorted(options.videos.iterdir())
    captioner = Captioner.load(None, {"executor": "local"})
    captioner.caption(first)

    seconds = {"together": 0.0, "apart": 0.0}
    for number in range(options.rounds):
        clips = others[number * options.clips : (number + 1) * options.clips]
        calls = {"together": [clips], "apart": [[clip] for clip in clips]}
        for way in sorted(calls, reverse=number % 2 == 0):
            seconds[way] += cost(captioner, calls[way])

    together, apart = (total / (options.rounds * options.clips) for total in seconds.values())
    print(f"a clip in a batch of {options.clips}: {together:.1f}; in a call of its own: {apart:.1f}")
    print(f"{apart / together:.2f}×")


if __name__ == "__main__":
    main()
