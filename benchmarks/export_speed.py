"""The CPU time of `--shots` and `export` at 720p and 1080p, beside PySceneDetect with ffmpeg.

The footage joins the given clips, at 30 frames a second, with a camera's noise and stereo sound. Both sides keep every
shot of 3 s or more, encode it with the same settings, and run on one core. The time is that of whole commands, with
their imports and our report, and without the captioning.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from footage import joined
from shots import cut

from videoprose.extract.clips import X264_OPTIONS
from videoprose.extract.probe import probe


def ours(video: Path, work: Path) -> list[list[object]]:
    export = ["export", work / "captions", "--out", work / "clips", "--keep", "all", "--keep-bars"]
    return [
        [sys.executable, __file__, video, "--cut-into", work / "captions"],
        [sys.executable, "-m", "videoprose.pipeline", *export, "--executor", "local"],
    ]


def peer(command: Path, video: Path, work: Path) -> list[list[object]]:
    detect = ["-m", "3s", "--drop-short-scenes", "detect-adaptive"]
    split = ["split-video", "--rate-factor", X264_OPTIONS["crf"], "--preset", X264_OPTIONS["preset"]]
    return [[command, "-q", "-i", video, "-o", work / "clips", *detect, *split]]


def cpu_seconds_of(commands: list[list[object]]) -> float:
    """Run commands one after another, and return the CPU time of them and their children."""
    seconds = 0.0
    for command in commands:
        process = subprocess.Popen(list(map(str, command)), stdout=sys.stderr)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"{command[0]} failed")
        seconds += usage.ru_utime + usage.ru_stime
    return seconds


def compare(video: Path, command: Path) -> None:
    """Run both sides at once, on one core, so that whatever else the machine is doing slows them alike."""
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as threads:
        work = Path(folder)
        commands = {"ours": ours(video, work / "ours"), "peer": peer(command, video, work / "peer")}
        seconds = dict(zip(commands, threads.map(cpu_seconds_of, commands.values()), strict=True))
        for name in commands:
            exported = sum(probe(clip).duration for clip in work.glob(f"{name}/clips/*.mp4"))
            print(f"{video.stem}, {name}: {seconds[name]:.1f} CPU-seconds, for {exported:.1f} s of clips")
    print(f"{video.stem}: {seconds['ours'] / seconds['peer']:.2f} times the peer's", flush=True)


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
        if not video.exists():
            joined(options.clips, video, height, with_sound=True)
        for _ in range(options.rounds):
            compare(video, options.peer)


if __name__ == "__main__":
    main()
