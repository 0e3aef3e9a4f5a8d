"""This release beside another, taking turns on one thread: CPU time, peak memory, segments and CIDEr.

    python benchmarks/releases.py OTHER/bin/pipeline clips/ --out DIR --references clips.csv
    python benchmarks/releases.py OTHER/bin/pipeline clips/ --out DIR --full-hd 16 --search

--full-hd joins so many of the clips, four to a video, into 1080p H.264.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from footage import joined
from timing import cost_of

from videoprose.pipeline.engine.journal import Journal

OURS = [sys.executable, "-P", "-m", "videoprose.pipeline"]


def segments_in(out: Path) -> dict[str, object]:
    """Each with its times, and those of its frames."""
    (path,) = out.glob(".videoprose/features/segments/*.jsonl")
    return {video: record["segments"] for video, record in Journal(path).records.items()}


def full_hd_videos(clips: Path, count: int, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    some = sorted(clips.iterdir())[:count]
    for at in range(0, len(some), 4):
        path = folder / f"{at}.mp4"
        if not path.exists():
            joined(some[at : at + 4], path)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("other", type=Path)
    parser.add_argument("videos", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--references", type=Path)
    parser.add_argument("--full-hd", type=int)
    parser.add_argument("--search", action="store_true")
    options = parser.parse_args()
    videos = full_hd_videos(options.videos, options.full_hd, options.out / "hd") if options.full_hd else options.videos
    os.environ["OMP_NUM_THREADS"] = "1"
    seconds, outs = [], [options.out / "other", options.out / "ours"]
    for out, program in zip(outs, ([options.other], OURS), strict=True):
        shutil.rmtree(out, ignore_errors=True)
        commands = [["caption", videos], *[["search", "a man"]] * options.search]
        costs = [cost_of([*program, *each, "--out", out, "--set", "executor=local"]) for each in commands]
        seconds.append(sum(each.cpu_seconds for each in costs))
        for (name, _), cost in zip(commands, costs, strict=True):
            print(f"{out.name} {name}: {cost.cpu_seconds:.0f} CPU-seconds, {cost.peak_bytes / 2**20:.0f} MiB")
    theirs, ours = map(segments_in, outs)
    same = sum(ours[video] == theirs[video] for video in theirs)
    print(f"{seconds[1] / seconds[0]:.2f}× the time; the same segments in {same} of {len(theirs)} videos", flush=True)
    if options.references:
        compared = [*(out / "captions.json" for out in outs), "--references", options.references, "--json"]
        print("CIDEr:", json.loads(subprocess.check_output([*OURS, "compare", *compared]))["metrics"]["CIDEr"])


if __name__ == "__main__":
    main()
