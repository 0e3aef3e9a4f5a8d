"""The CPU time of `--shots` and `export` at 720p and 1080p, beside PySceneDetect with ffmpeg.

The footage joins the given clips, at 30 frames a second, with a camera's noise and stereo sound. Both sides keep every
shot of 3 s or more, encode it with the same settings, and run on one core. The time is that of whole commands, with
their imports and our report, and without the captioning.
"""

import argparse
import os
import statistics
import sys
import tempfile
from pathlib import Path

from footage import joined
from shots import cut
from timing import cost_of

from videoprose.extract.clips import X264_OPTIONS
from videoprose.extract.probe import probe


def ours(video: Path, work: Path) -> float:
    cutting = [sys.executable, __file__, video, "--cut-into", work / "captions"]
    export = ["export", work / "captions", "--out", work / "clips", "--keep", "all", "--keep-bars"]
    exporting = [sys.executable, "-m", "videoprose.pipeline", *export, "--executor", "local"]
    return cost_of(cutting).cpu_seconds + cost_of(exporting).cpu_seconds


def peer(command: Path, video: Path, work: Path) -> float:
    detect = ["-m", "3s", "--drop-short-scenes", "detect-adaptive"]
    split = ["split-video", "--rate-factor", X264_OPTIONS["crf"], "--preset", X264_OPTIONS["preset"]]
    return cost_of([command, "-q", "-i", video, "-o", work / "clips", *detect, *split]).cpu_seconds


def compare(video: Path, command: Path, rounds: int) -> None:
    seconds: dict[str, list[float]] = {"ours": [], "peer": []}
    exported = {}
    for _ in range(rounds):  # they take turns, so that a busy moment falls on both
        for name in seconds:
            with tempfile.TemporaryDirectory() as folder:
                work = Path(folder)
                seconds[name].append(ours(video, work) if name == "ours" else peer(command, video, work))
                exported[name] = sum(probe(clip).duration for clip in work.glob("clips/*.mp4"))
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    for name, times in seconds.items():
        spread = f"{min(times):.1f} to {max(times):.1f}"
        print(f"{video.stem}, {name}: {medians[name]:.1f} CPU-seconds ({spread}), for {exported[name]:.1f} s of clips")
    print(f"{video.stem}: {medians['ours'] / medians['peer']:.2f} times the peer's", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, nargs="+")
    parser.add_argument("--peer", type=Path, default=Path("scenedetect"), help="the scenedetect command")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--footage", type=Path, default=Path(tempfile.gettempdir()), help="where to keep the footage")
    parser.add_argument("--cut-into", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.cut_into:
        cut(options.clips[0], options.cut_into, "3-600")
        return
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for height in (720, 1080):
        video = options.footage / f"{height}p.mp4"
        compare(
            video if video.exists() else joined(options.clips, video, height, with_sound=True),
            options.peer,
            options.rounds,
        )


if __name__ == "__main__":
    main()
