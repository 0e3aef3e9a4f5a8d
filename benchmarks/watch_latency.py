"""The time from a clip's arrival in a watched folder to its alert, against the time that captioning it takes.

    python benchmarks/watch_latency.py clips/ SCRATCH [--clips 5] [--model small]

Each clip is copied in once the last has alerted, under the default --settle, with a condition that every sentence
meets. The alert goes to a webhook on loopback. Captioning is timed twice: inside the watcher, and afterwards by a
plain `Captioner` whose models are loaded. These are wall-clock times, so the second is fair only on a quiet machine.
"""

import argparse
import logging
import shutil
import signal
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil

from videoprose.pipeline import Captioner
from videoprose.pipeline.cli import main as pipeline
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.live_folder import LiveFolder
from videoprose.pipeline.watch.arrivals import Arrivals

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.webhooks import webhook

PATIENCE_SECONDS = 900


def while_watching(clips: Sequence[Path], scratch: Path, model: str) -> tuple[list[float], list[float]]:
    """Return the seconds from each clip's arrival to its alert, and those that the watcher spent captioning it."""
    latencies, captioning, is_ready = [], [], threading.Event()
    add, complete = LiveFolder.add, Arrivals.complete

    def timed_add(*arguments: Any, **keywords: Any) -> Any:
        started = time.monotonic()
        captions = add(*arguments, **keywords)
        captioning.append(time.monotonic() - started)
        return captions

    def noted_complete(*arguments: Any) -> Any:
        is_ready.set()
        return complete(*arguments)

    def record() -> None:
        try:
            is_ready.wait()
            for clip in clips:
                shutil.copy(clip, scratch / "camera")
                arrived = time.time()
                while not any(each["video"] == clip.stem for each in receiver.accepted):
                    assert time.time() < arrived + PATIENCE_SECONDS, f"{clip} raised no alert"
                    time.sleep(0.1)
                latencies.append(
                    next(each for each in receiver.accepted if each["video"] == clip.stem)["received_at"] - arrived
                )
        finally:
            signal.raise_signal(signal.SIGTERM)

    with (
        webhook() as receiver,
        patch.object(LiveFolder, "add", timed_add),
        patch.object(Arrivals, "complete", noted_complete),
    ):
        threading.Thread(target=record, daemon=True).start()
        alerts = ["--alert=length>0", "--cooldown=0", f"--alert-webhook={receiver.address}"]
        pipeline(
            [
                "caption",
                str(scratch / "camera"),
                "--watch",
                f"--out={scratch / 'captions'}",
                f"--model={model}",
                *alerts,
            ]
        )
    return latencies, captioning


def by_a_plain_captioner(first: Path, clips: Sequence[Path], model: str) -> list[float]:
    seconds = []
    log.setLevel(logging.WARNING)
    with Captioner.load(model, {"executor": "local"}) as captioner:
        captioner.caption(first)
        for clip in clips:
            started = time.monotonic()
            captioner.caption(clip)
            seconds.append(time.monotonic() - started)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("videos", type=Path)
    parser.add_argument("scratch", type=Path, help="a folder that doesn't exist yet")
    parser.add_argument("--clips", type=int, default=5)
    parser.add_argument("--model", default="small")
    options = parser.parse_args()
    first, *clips = sorted(options.videos.iterdir())[: options.clips + 1]
    (options.scratch / "camera").mkdir(parents=True)

    latencies, inside = while_watching(clips, options.scratch, options.model)
    plain = by_a_plain_captioner(first, clips, options.model)
    print(f"load {psutil.getloadavg()[1]:.1f} on {psutil.cpu_count()} cores")
    for clip, latency, own, other in zip(clips, latencies, inside, plain, strict=True):
        print(
            f"{clip.name}: alert after {latency:.1f} s; captioning {own:.1f} s in the watcher ({latency - own:+.1f}), "
            f"{other:.1f} s by a plain Captioner ({latency - other:+.1f})"
        )


if __name__ == "__main__":
    main()
