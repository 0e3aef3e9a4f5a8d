"""The SGN paper's Table 4: videos that temporal attention and SGN decode in a CPU-second, greedily, on one thread.

It reads the first seed's bundles that `pipeline ablate sgn --row 1 --row 4 --features FILE` left in an output folder.
"""

import argparse
from functools import partial
from pathlib import Path

import torch
from timing import side_by_side

from videoprose.extract import imported
from videoprose.models.bundle import Bundle
from videoprose.models.caption_model import CaptionModel
from videoprose.models.decoding.describe import describe
from videoprose.models.rows import Rows
from videoprose.models.settings import VIDEOS_PER_BATCH, DecodingSettings
from videoprose.models.text.vocabulary import Vocabulary
from videoprose.pipeline.inputs.manifest import read_manifest

RUNS = {"temporal attention": "sgn-1-seed0", "SGN": "sgn-4-seed0"}
GREEDY = DecodingSettings(search="beam", beam_width=1, block_ngrams=0, max_words=20)
ROUNDS = 5


def decode(model: CaptionModel, vocabulary: Vocabulary, videos: list[Rows]) -> None:
    for first in range(0, len(videos), VIDEOS_PER_BATCH):
        describe(model, vocabulary, videos[first : first + VIDEOS_PER_BATCH], GREEDY)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--features", type=Path, action="append", required=True, metavar="PATH")
    options = parser.parse_args()
    torch.set_num_threads(1)
    streams = [imported.ImportedStream(path) for path in options.features]
    videos = [
        imported.side_by_side([stream.read(name) for stream, name in zip(streams, video.imported_as, strict=True)])
        for video in read_manifest(options.out / "01_raw_videos/manifest.jsonl")
        if video.split == "test"
    ]
    decoders = {}
    for name, run in RUNS.items():
        folder = options.out / "named" / run / "04_train/model"
        bundle = Bundle.read(folder)
        model = bundle.load_model(folder, torch.device("cpu"))
        decoders[name] = partial(decode, model, Vocabulary(bundle.vocabulary), videos)
    for name, seconds in side_by_side(decoders, ROUNDS).items():
        print(f"{name}: {len(videos) / seconds:.0f} videos a CPU-second")


if __name__ == "__main__":
    main()
