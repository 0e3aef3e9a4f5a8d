"""Which frames a trained SFG keeps and picks, measured against true events and against chance.

It reads the runs that `pipeline ablate`, or `pipeline run --features`, left in an output folder.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from videoprose.common.files import read_json
from videoprose.extract.imported import ImportedStream, side_by_side
from videoprose.models.batch import Videos
from videoprose.models.bundle import Bundle
from videoprose.models.rows import Rows, thinned
from videoprose.models.sfg.model import SFG
from videoprose.pipeline.inputs.manifest import read_manifest

VARIANT_KEYS = ("selector", "clip_size", "anchors", "anchor_start", "sentence_plan", "leading_anchors")
DRAWS = 50


@torch.inference_mode()
def measure(model: SFG, rows: Rows, event: NDArray[np.intp], rng: np.random.Generator) -> dict[str, float]:
    """`event` is the number of each row's true event."""
    video = Videos.stack([rows], model.device)
    features = model.normalise(video.features)
    encoding = model.encoder(features, video.mask)
    kept = encoding.frames.indices[0].numpy()
    directions = torch.nn.functional.normalize(features[0], dim=1).numpy()
    typical = (directions * np.stack([directions[event == each].mean(0) for each in event])).sum(1)
    rank = np.array(
        [
            (typical[event == own] < value).mean() + (typical[event == own] == value).mean() / 2
            for own, value in zip(event, typical, strict=True)
        ]
    )

    def events_among(numbers: NDArray[np.intp]) -> float:
        return len(set(event[numbers])) / len(set(event))

    found = {"events with a kept frame": events_among(kept), "typicality of kept frames": rank[kept].mean()}
    if encoding.anchors is None:
        return found
    starts, picks = encoding.anchors.indices[0].numpy(), encoding.picks[-1][0].numpy()
    return found | {
        "events with an anchor's start": events_among(starts),
        "events with a last pick": events_among(picks),
        "the same for random picks": np.mean([events_among(rng.choice(kept, len(picks))) for _ in range(DRAWS)]),
        "picks in their start's event": np.mean(event[starts] == event[picks]),
        "distinct picks": len(set(picks)) / len(picks),
        "typicality of picks": rank[picks].mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--features", type=Path, action="append", required=True, metavar="PATH")
    parser.add_argument("--events", type=Path, required=True, help="in the format of ActivityNet Captions")
    options = parser.parse_args()
    truth, streams = read_json(options.events), [ImportedStream(path) for path in options.features]
    videos = [video for video in read_manifest(options.out / "01_raw_videos/manifest.jsonl") if video.split == "val"]
    results: dict[str, list[dict[str, float]]] = defaultdict(list)
    for folder in sorted(options.out.glob("04_train/runs/*/model")):
        bundle = Bundle.read(folder)
        model = bundle.load_model(folder, torch.device("cpu"))
        if not isinstance(model, SFG):
            continue
        variant, rng = (
            ", ".join(f"{key} {getattr(model.settings, key)}" for key in VARIANT_KEYS),
            np.random.default_rng(0),
        )
        for video in videos:
            parts = [stream.read(name) for stream, name in zip(streams, video.imported_as, strict=True)]
            rows, known = thinned(side_by_side(parts), model.max_frames), truth[video.id]
            times = (np.arange(len(rows)) + 0.5) * known["duration"] / len(rows)
            event = np.searchsorted(sorted(start for start, _ in known["timestamps"]), times, "right")
            results[variant].append(measure(model, rows, event, rng))
    print(
        "Means over the validation videos. Typicality is a frame's rank by likeness to its event's mean: chance is 0.5."
    )
    for variant, found in sorted(results.items()):
        print(variant, *(f"  {np.mean([each[name] for each in found]):.2f} {name}" for name in found[0]), sep="\n")


if __name__ == "__main__":
    main()
