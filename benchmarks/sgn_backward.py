"""What SGN's two hand-written backward passes buy: a training step with each, and with plain autograd in its place.

The sizes are those of the paper's MSR-VTT run, with random rows, words and weights, on one thread.
"""

from contextlib import AbstractContextManager, nullcontext
from functools import partial
from unittest import mock

import torch
from timing import side_by_side
from torch.nn.functional import cross_entropy

from videoprose.models.batch import Batch, Videos
from videoprose.models.registry import build_model
from videoprose.pipeline.presets.reading import read_preset
from videoprose.pipeline.settings.layers import build_config

CAPTIONS, FRAMES, WIDTHS, WORDS, VOCABULARY = 50, 30, [2048, 2048], 10, 2743


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    settings = build_config(read_preset("msrvtt-paper")).sgn.model_dump()
    model = build_model("sgn", settings, WIDTHS, VOCABULARY).train()
    videos = Videos(torch.randn(CAPTIONS, FRAMES, sum(WIDTHS)), torch.ones(CAPTIONS, FRAMES, dtype=torch.bool))
    words = torch.randint(5, VOCABULARY, (CAPTIONS, WORDS))
    batch = Batch(videos, torch.arange(CAPTIONS), words, words[:, None, :3], videos)

    def step(change: AbstractContextManager[object]) -> None:
        with change:
            prediction = model(batch)
        (cross_entropy(prediction.logits, words.flatten()) + prediction.auxiliary_loss).backward()

    changes = {
        "both": nullcontext(),
        "plain pair scores": mock.patch("videoprose.models.sgn.pair_scores.LARGEST_INPUT", 0),
        "plain LSTM": mock.patch("videoprose.models.sgn.model.UnrolledLSTM", lambda cell, *_: cell),
    }
    for name, seconds in side_by_side({name: partial(step, each) for name, each in changes.items()}, 7).items():
        print(f"{name}: {seconds:.2f} CPU-seconds")


if __name__ == "__main__":
    main()
