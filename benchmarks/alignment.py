"""How well the sentences' times in a captions.json match true events, beside cutting each video into equal parts.

Each true event takes its best overlap (IoU) with a sentence, and each sentence its best with an event, so that neither
more cuts nor fewer win. Both are averaged within a video, and then over the videos.
"""

import argparse
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from videoprose.common.files import read_json
from videoprose.eval.scoring import bootstrap_interval

Spans = Sequence[Sequence[float]]


def best_overlaps(events: Spans, sentences: Spans) -> tuple[float, float]:
    true, ours = np.array(events)[:, None], np.array(sentences)[None]
    shared = (np.minimum(true[..., 1], ours[..., 1]) - np.maximum(true[..., 0], ours[..., 0])).clip(0)
    iou = shared / (np.diff(true)[..., 0] + np.diff(ours)[..., 0] - shared)
    return iou.max(1).mean(), iou.max(0).mean()


def equal_parts(duration: float, count: int) -> Spans:
    return list(pairwise(np.linspace(0, duration, count + 1)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("captions", type=Path)
    parser.add_argument("events", type=Path, help="in the format of ActivityNet Captions")
    options = parser.parse_args()
    truth, results = read_json(options.events), read_json(options.captions)["results"]
    ours = {video: [each["timestamp"] for each in said] for video, said in results.items() if video in truth}
    cuts = {
        "the captions": ours,
        "as many equal parts": {video: equal_parts(truth[video]["duration"], len(ours[video])) for video in ours},
        "three equal parts": {video: equal_parts(truth[video]["duration"], 3) for video in ours},
    }
    print(f"{len(ours)} videos: IoU by event, and by sentence, with 95% intervals")
    for name, spans in cuts.items():
        measures = zip(*(best_overlaps(truth[video]["timestamps"], spans[video]) for video in ours), strict=True)
        cells = ("{:.2f} ({:.2f} to {:.2f})".format(np.mean(each), *bootstrap_interval(each)) for each in measures)
        print(f"  {name:22}{'   '.join(cells)}")


if __name__ == "__main__":
    main()
