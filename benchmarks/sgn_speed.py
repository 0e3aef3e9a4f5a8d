"""Time SGN's training step and beam search on one thread, at the sizes of its paper's MSR-VTT run.

The features are stretched to the paper's 30 frames and two streams of 2,048. The step is timed untrained and trained,
since a trained suppressor leaves far fewer phrases to compute.
"""

import argparse
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

import numpy as np
import torch
from runs import corpus_of, reading
from timing import side_by_side

from videoprose.models.batch import Batch
from videoprose.models.decoding.describe import describe
from videoprose.models.registry import build_model
from videoprose.models.rows import Rows
from videoprose.models.training.data import TrainingData
from videoprose.models.training.trainer import Trainer
from videoprose.pipeline import project
from videoprose.pipeline.families import load_family
from videoprose.pipeline.presets.reading import read_preset
from videoprose.pipeline.settings.layers import build_config, checked_layer
from videoprose.pipeline.stages.triplets import with_triplets

FRAMES, WIDTHS = 30, [2048, 2048]
ROUNDS = 5
STEPS_TIMED = 12  # batches differ in the length of their captions


def paper_sized(rows: Rows) -> Rows:
    return rows[np.arange(FRAMES) * len(rows) // FRAMES][:, np.arange(sum(WIDTHS)) % rows.shape[1]]


class Workload:
    def __init__(self, inputs: dict[str, object]) -> None:
        preset = read_preset("msrvtt-paper") | {"sgn.dropout": 0.3}  # as it was timed beside the authors' code
        self.config = config = build_config(preset, checked_layer(inputs, "flags"))
        project.run(config, last="triplets")
        corpus = with_triplets(corpus_of(reading(config), load_family(config)), config.out / "03_triplets")
        videos, paragraphs, read = corpus.split("train"), corpus.paragraphs, corpus.feature_reader().rows
        self.vocabulary = corpus.vocabulary
        self.clips = [paper_sized(read(video)) for video in corpus.split("val")[: config.train.batch_size]]
        torch.manual_seed(0)
        self.model = build_model("sgn", config.sgn.model_dump(), WIDTHS, len(self.vocabulary))
        captions = [paragraphs[video.id] for video in videos]
        self.data = TrainingData(
            lambda number: paper_sized(read(videos[number])), captions, self.vocabulary, self.model, config.train
        )
        self.trainer = Trainer(self.model, self.data, lambda _: [], config.train, config.out / "unused")
        self.trainer.start()
        self._steps = count()

    def batches(self) -> Iterator[Batch]:
        for epoch in count():
            yield from self.data.epoch(np.random.default_rng(epoch))

    def train(self, batches: list[Batch]) -> None:
        self.model.train()
        for batch in batches:
            self.trainer.step(batch, next(self._steps))

    def search(self) -> list[list[str]]:
        return describe(self.model, self.vocabulary, self.clips, self.config.captions)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", dest="imported_features", action="append", required=True, metavar="PATH")
    parser.add_argument("--annotations", action="append", required=True, metavar="FILE")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    torch.set_num_threads(1)
    workload = Workload(vars(parser.parse_args()))
    batches = workload.batches()

    def step_seconds() -> float:
        some = list(islice(batches, STEPS_TIMED))
        return side_by_side({"step": lambda: workload.train(some)}, 1)["step"] / len(some)

    print(f"training step, untrained: {step_seconds():.2f} s")
    for batch in islice(batches, workload.data.steps_per_epoch):
        workload.train([batch])
    print(f"training step, after an epoch: {step_seconds():.2f} s")
    seconds = side_by_side({"search": workload.search}, ROUNDS)["search"]
    print(f"beam search over {len(workload.clips)} clips: {seconds:.2f} s")


if __name__ == "__main__":
    main()
