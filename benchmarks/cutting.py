"""How a video is cut into segments, against its true events, beside PySceneDetect's adaptive detector if installed.

A boundary is right if it lies within a second of the gap between two true events. Ours lie midway between segments.
CPU time is that of features, frame statistics and cutting together, with the backbone already imported.
"""

import argparse
import importlib.util
import json
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import timm  # noqa: F401 - so that importing it isn't timed
from runs import prepared_videos
from timing import cpu_seconds

from videoprose.models.settings import PretrainedSettings
from videoprose.pipeline.settings.layers import build_config

Spans = list[tuple[float, float]]


def ours(video: Path, work: Path, settings: PretrainedSettings) -> Spans:
    chosen = {f"pretrained.{name}": value for name, value in settings.model_dump(exclude_unset=True).items()}
    config = build_config({"model": "vlm", "executor": "local", "out": work}, chosen)
    return [(segment.start, segment.end or 0) for segment in prepared_videos(config, video).all_segments()]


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
