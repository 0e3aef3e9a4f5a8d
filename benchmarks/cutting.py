"""How a video is cut into segments, against its true events, beside PySceneDetect's adaptive detector if installed.

A boundary is right if it lies within a second of the gap between two true events. Ours lie midway between segments.
CPU time is that of features, survey and cutting together, with the backbone already imported.
"""

import argparse
import importlib.util
import json
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import timm  # noqa: F401 - so that importing it isn't timed
from timing import cpu_seconds

from videoprose.models.settings import PretrainedSettings
from videoprose.pipeline import flows
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.step import Policy
from videoprose.pipeline.families.base import Corpus
from videoprose.pipeline.families.cutting import cut
from videoprose.pipeline.outputs.caption_folder import CaptionFolder
from videoprose.pipeline.settings.layers import build_config

Spans = list[tuple[float, float]]


def ours(video: Path, work: Path, settings: PretrainedSettings) -> Spans:
    config = build_config({"features.motion": None, "executor": "local", "out": work})
    raw_videos, features, *_ = flows.caption_stages(config, [video], None, CaptionFolder(work))
    with Executor(config) as executor:
        for stage in (raw_videos, features):
            stage.run(executor, Policy())
        corpus: Corpus = features.corpus
        steps = cut(corpus, corpus.videos, settings)
        try:
            while True:
                next(steps).run(executor, Policy())
        except StopIteration as finished:
            return [(segment.start, segment.end) for segment in finished.value[video.stem]]


def adaptive_detector(video: Path, *_: object) -> Spans:
    from scenedetect import AdaptiveDetector, detect

    return [(start.seconds, end.seconds) for start, end in detect(str(video), AdaptiveDetector(), start_in_scene=True)]


def measure(found: Spans, truth: Spans) -> str:
    (starts, ends), (true_starts, true_ends) = np.array(found).T, np.array(truth).T[:, :, None]
    shared = (np.minimum(ends, true_ends) - np.maximum(starts, true_starts)).clip(0)  # [true, found]
    overlaps = (shared / (np.maximum(ends, true_ends) - np.minimum(starts, true_starts))).max(1)
    boundaries = [(first[1] + second[0]) / 2 for first, second in pairwise(found)]
    hits = sum(any(first[1] - 1 <= at <= second[0] + 1 for at in boundaries) for first, second in pairwise(truth))
    return (
        f"{len(found)} segments for {len(truth)} events; {(shared > (ends - starts) / 2).any(1).sum()} events hold "
        f"most of one; {(overlaps >= 0.7).sum()} are matched at IoU 0.7 (least {overlaps.min():.2f}); "
        f"{hits} joins found; boundary F1 {2 * hits / (len(found) + len(truth) - 2):.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("events", type=Path, help="in the format of ActivityNet Captions")
    parser.add_argument("--price", type=float, default=PretrainedSettings().event_price)
    parser.add_argument("--work", type=Path, help="keep the features here; a second run's time then means nothing")
    options = parser.parse_args()
    truth = json.loads(options.events.read_text())[options.video.stem]["timestamps"]
    cutters = [ours, *([adaptive_detector] if importlib.util.find_spec("scenedetect") else [])]
    with tempfile.TemporaryDirectory() as folder:
        for cutter in cutters:
            started = cpu_seconds()
            found = cutter(options.video, options.work or Path(folder), PretrainedSettings(event_price=options.price))
            print(f"{cutter.__name__}: {measure(found, truth)}; {cpu_seconds() - started:.1f} CPU-seconds", flush=True)


if __name__ == "__main__":
    main()
