"""The interface of a captioner that is trained from scratch, as training and decoding use it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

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
    logits: Tensor  # [words of the batch without padding, vocabulary]
    auxiliary_loss: Tensor  # already weighted
    measures: dict[str, Tensor] = field(default_factory=dict)  # for the training log


@dataclass
class DecodingState:
    """What a decoder carries from one word to the next. Every tensor has one row for each hypothesis."""

    static: dict[str, Tensor]  # computed once from the video, and equal for all of its hypotheses
    incremental: dict[str, Tensor]  # updated at every word, such as an LSTM's state or cached keys and values

    def select(self, hypotheses: Tensor) -> None:
        """Keep these hypotheses, given by their indices or by a mask."""
        self.static = {name: value[hypotheses] for name, value in self.static.items()}
        self.reorder(hypotheses)

    def reorder(self, parents: Tensor) -> None:
        """Make each hypothesis continue from its parent, which is a hypothesis of the same video."""
        self.incremental = {name: value[parents] for name, value in self.incremental.items()}

    def branch(self, parents: Tensor) -> "DecodingState":
        """Return a new state that continues from `parents`. All are of one video, so `static` isn't copied."""
        static = {name: value[:1].expand(len(parents), *value.shape[1:]) for name, value in self.static.items()}
        incremental = {name: value.index_select(0, parents) for name, value in self.incremental.items()}
        return DecodingState(static, incremental)


class CaptionModel(nn.Module, ABC):
    embedding: nn.Embedding
    rarity: Tensor  # each word's IDF, for consensus decoding. Bundles store it under this name
    ngrams: Tensor  # of its training captions, likewise (text/ngrams.py)
    roles: Tensor  # of each word in a sentence, for the rules of decoding (text/grammar.py)
    # Whose words a negative video must not share: one caption's, or all of its video's. None draws no negatives.
    negatives_avoid: Literal["caption", "video"] | None = None

    def __init__(self, stream_widths: Sequence[int], vocabulary_size: int, max_frames: int) -> None:
        super().__init__()
        self.register_buffer("rarity", torch.ones(vocabulary_size))
        self.register_buffer("ngrams", torch.zeros(0, dtype=torch.long))
        self.register_buffer("roles", torch.zeros(vocabulary_size, dtype=torch.uint8))
        self.normalise = FeatureNorm(stream_widths)
        self.max_frames = max_frames

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any) -> None:
        """Load the weights, after sizing the n-gram buffer and padding the buffers that an earlier format lacks."""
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
    def start(self, videos: Videos) -> DecodingState:
        """Encode the videos, and return the decoder's state before the first word."""

    @abstractmethod
    def step(self, state: DecodingState, words: Tensor) -> Tensor:
        """Advance `state` over `words` [hypotheses, length], which open with START. Returns the next word's logits."""

    def planned_length(self, state: DecodingState) -> Length | None:
        """Return the expected length of one video's caption, if the model estimates that before it writes."""
        return None

    def explain(self, video: Videos, words: Tensor, spelled: Sequence[str]) -> tuple[Rows | None, Insight]:
        """Return each sentence's share of the attention on each frame [sentences, frames], and what to report.

        `words` [1, length] open with START, and `spelled` are the others as text. Without shares, sentences are timed
        by where the features change.
        """
        return None, {}
