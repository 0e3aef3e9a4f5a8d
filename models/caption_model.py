"""What training and search need of a captioner."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from videoprose.models.batch import Batch, Videos
from videoprose.models.insight import Insight
from videoprose.models.layers import FeatureNorm
from videoprose.models.migrations import ZERO_PADDED
from videoprose.models.rows import Rows
from videoprose.models.text.sentence import Length


@dataclass(frozen=True)
class Prediction:
    logits: Tensor  # [real words of the batch in row order, vocabulary]
    auxiliary_loss: Tensor  # already weighted
    measures: dict[str, Tensor] = field(default_factory=dict)  # for the training log


@dataclass
class DecodingState:
    """Tensors with one row per hypothesis. A video's hypotheses all share the values in `fixed`."""

    fixed: dict[str, Tensor]
    moving: dict[str, Tensor]

    def keep(self, rows: Tensor) -> None:
        self.fixed = {name: value[rows] for name, value in self.fixed.items()}
        self.follow(rows)

    def branched(self, parents: Tensor) -> "DecodingState":
        """Hypotheses of one video, which then need no copy of its values."""
        fixed = {name: value[:1].expand(len(parents), *value.shape[1:]) for name, value in self.fixed.items()}
        return DecodingState(fixed, {name: value.index_select(0, parents) for name, value in self.moving.items()})

    def follow(self, parents: Tensor) -> None:
        self.moving = {name: value[parents] for name, value in self.moving.items()}


class CaptionModel(nn.Module, ABC):
    embedding: nn.Embedding
    rarity: Tensor  # each word's inverse document frequency, for consensus decoding
    ngrams: Tensor  # of its training captions, likewise (text/ngrams.py)
    roles: Tensor  # of each word in a sentence, for the rules of decoding (text/grammar.py)
    needs_negatives = False

    def __init__(self, stream_widths: Sequence[int], vocabulary_size: int, max_frames: int) -> None:
        super().__init__()
        self.register_buffer("rarity", torch.ones(vocabulary_size))
        self.register_buffer("ngrams", torch.zeros(0, dtype=torch.long))
        self.register_buffer("roles", torch.zeros(vocabulary_size, dtype=torch.uint8))
        self.normalise = FeatureNorm(stream_widths)
        self.max_frames = max_frames

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any) -> None:
        """There may be any number of n-grams."""
        self.ngrams = self.ngrams.new_zeros(len(state_dict.get(f"{prefix}ngrams", ())))
        for name, buffer in self.named_buffers():
            if name in ZERO_PADDED:
                stored = state_dict.get(prefix + name, buffer[:0]).flatten()
                state_dict[prefix + name] = pad(stored, (0, buffer.numel() - len(stored))).view_as(buffer)
        super()._load_from_state_dict(state_dict, prefix, *args)

    @property
    def device(self) -> torch.device:
        return self.embedding.weight.device

    def calibrate(self, rows_of: Callable[[int], Rows], lengths: Sequence[Length]) -> None:
        """Fit whatever has a closed form to the training videos, before the first step."""
        self.normalise.fit(rows_of, len(lengths))

    @abstractmethod
    def forward(self, batch: Batch) -> Prediction:
        """Predict every word from the true words before it."""

    @abstractmethod
    def start(self, videos: Videos) -> DecodingState: ...

    @abstractmethod
    def step(self, state: DecodingState, words: Tensor) -> Tensor:
        """Advance `state` over `words` [hypotheses, length], which open with START. Returns the next word's logits."""

    def planned_length(self, state: DecodingState) -> Length | None:
        """Of the caption of one video, if the model has a view on that before it writes."""
        return None

    def explain(self, video: Videos, words: Tensor, spelled: Sequence[str]) -> tuple[Rows | None, Insight]:
        """For one video and its caption: each sentence's share [sentences, rows] of each row, and what to report.

        `words` [1, length] open with START, and `spelled` are the others as text. Without shares, sentences are timed
        by where the features change.
        """
        return None, {}
