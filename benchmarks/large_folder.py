"""A caption folder of many videos: `status`, a run with nothing to do, and the viewer, as whole commands.

Really captioning so many would take weeks, so the folder is staged. Its catalog, exports and stamps are real. Its
videos are empty, and its stages have no journals: these commands look at a video's size and time, and open neither.
"""

import argparse
import json
import os
import random
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock
from urllib.request import ProxyHandler, Request, build_opener

import psutil
from search_scale import sentence
from timing import cost_of

from videoprose.common.files import digest
from videoprose.pipeline.engine.stage import FAILURES, WARNINGS, State
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.caption_folder import CaptionFolder
from videoprose.pipeline.outputs.writers import REPORT
from videoprose.pipeline.settings.last_run import LastRun
from videoprose.pipeline.settings.model_choice import as_last_used
from videoprose.pipeline.stages.layout import caption_stages
from videoprose.pipeline.up_to_date import FileSignatures

PIPELINE = (sys.executable, "-P", "-m", "videoprose.pipeline")
SENTENCES, ROUNDS, SAVES = 3, 3, 30


def name_of(number: int) -> str:
    return f"{number // 1000:04d}/{number:07d}"


def caption(number: int) -> Caption:
    rng, name = random.Random(number), name_of(number)
    blank = Caption(name, duration=30, model="synthetic", file=f"{name}.mp4", fingerprint=digest(name) * 2)
    return blank.with_sentences(
        [sentence(rng) for _ in range(SENTENCES)], (), [round(rng.random(), 3) for _ in range(SENTENCES)]
    )


def stage(videos: Path, out: Path, count: int) -> None:
    for number in range(count):
        path = videos / f"{name_of(number)}.mp4"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    started = time.process_time()
    with mock.patch.object(os, "fsync"):
        CaptionFolder(out).write([caption(number) for number in range(count)])
    print(f"making the catalog and the exports: {time.process_time() - started:.0f} CPU-s", flush=True)


def note_as_finished(videos: Path, out: Path) -> None:
    folder = CaptionFolder(out)
    folder.write()
    for name in (REPORT, FAILURES, WARNINGS):
        (out / name).touch()
    LastRun({"model": "vlm"}, videos=[str(videos)]).write(folder.work)
    states = {stage.name: State("done", "staged") for stage in caption_stages(folder.work)}
    config = as_last_used(out).config
    FileSignatures(folder.work, config, [videos]).record(states, {}, map(name_of, range(100)), folder.catalog.edition)


def measure(label: str, *command: object) -> None:
    rounds = [(time.monotonic(), cost_of(command), time.monotonic()) for _ in range(ROUNDS)]
    wall, cpu = (
        statistics.median(each) for each in zip(*((end - start, cost[0]) for start, cost, end in rounds), strict=True)
    )
    print(
        f"{label}: {wall:.1f} s, {cpu:.1f} CPU-s, {max(cost[1] for _, cost, _ in rounds) / 2**20:.0f} MiB", flush=True
    )


def measure_viewer(out: Path, count: int) -> None:
    started = time.monotonic()
    viewer = psutil.Popen([*PIPELINE, "view", out, "--port", "0", "--no-index"], stdout=subprocess.PIPE, text=True)
    origin, token = next(word for word in viewer.stdout.readline().split() if word.startswith("http")).split("/?")

    def ask(path: str, body: object = None) -> dict:
        request = Request(f"{origin}/api/{path}&{token}", body and json.dumps(body).encode(), {"Origin": origin})
        return json.load(build_opener(ProxyHandler({})).open(request))

    for path in ("videos?page=1", "status?", "doubts?page=1"):
        ask(path)
        print(f"from the viewer's start to {path}: {time.monotonic() - started:.1f} s")
    seconds = []
    for video in map(name_of, random.Random().sample(range(count), SAVES)):
        old = ask(f"caption?video={video}")["sentences"][0]
        started = time.monotonic()
        ask(f"corrections?video={video}", [{"old": old, "new": old | {"text": f"{old['text']} More."}}])
        seconds.append(time.monotonic() - started)
    print(f"saving a correction: median {statistics.median(seconds):.3f} s, slowest {max(seconds):.3f} s")
    print(f"the viewer's memory: {viewer.memory_info().rss / 2**20:.0f} MiB", flush=True)
    started = time.monotonic()
    viewer.send_signal(signal.SIGTERM)
    viewer.wait()
    print(f"writing the corrections to the exports: {time.monotonic() - started:.0f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for 12 GB a million videos; a second run reuses it")
    parser.add_argument("--videos", type=int, default=100_000)
    options = parser.parse_args()
    videos, out = options.folder.resolve() / "videos", options.folder.resolve() / "captions"
    if not out.exists():
        stage(videos, out, options.videos)
    note_as_finished(videos, out)
    measure("listing the videos and the exports", "find", videos, out, "-fprintf", os.devnull, "%p %s %T@")
    measure("status", *PIPELINE, "status", "--out", out)
    measure("a run with nothing to do", *PIPELINE, "caption", videos, "--out", out)
    measure_viewer(out, options.videos)


if __name__ == "__main__":
    main()
