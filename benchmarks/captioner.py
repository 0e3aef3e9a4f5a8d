"""What a second `Captioner.caption()` call on one clip costs, against that clip's share of a batch. In CPU-seconds.

    python benchmarks/captioner.py clips/ [--clips 8]

The models are loaded by a first call on another clip. Then the clips are captioned in one call, and each in a call of
its own by a second captioner, so that neither finds the other's work. It runs on any release.
"""

import argparse
from pathlib import Path

import psutil

from videoprose.pipeline import Captioner


def cpu_seconds() -> float:
    """Of this process and its decoders, running or ended."""
    process = psutil.Process()
    return sum(sum(each.cpu_times()[:4]) for each in (process, *process.children(recursive=True)))


def cost(first: Path, calls: list[list[Path]]) -> float:
    captioner = Captioner.load(None, {"executor": "local"})
    captioner.caption(first)
    started = cpu_seconds()
    for clips in calls:
        captioner.caption(clips)
    return cpu_seconds() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("videos", type=Path)
    parser.add_argument("--clips", type=int, default=8)
    options = parser.parse_args()
    first, *clips = sorted(options.videos.iterdir())[: options.clips + 1]
    together, apart = (cost(first, calls) / len(clips) for calls in ([clips], [[clip] for clip in clips]))
    print(
        f"a clip in a batch of {len(clips)}: {together:.1f}; in a call of its own: {apart:.1f}; {apart / together:.2f}×"
    )


if __name__ == "__main__":
    main()
