"""What a captioner is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from videoprose.models.rows import Rows
from videoprose.models.text.vocabulary import PAD, START


@dataclass(frozen=True)
class Videos:
    rows: Tensor  # [videos, time, features]
    real: Tensor  # [videos, time], False on padding

    @classmethod
    def stack(cls, videos: Sequence[Rows], device: torch.device) -> Self:
        rows = pad_sequence([torch.from_numpy(video) for video in videos], batch_first=True)
        real = torch.arange(rows.shape[1]) < torch.tensor([[len(video)] for video in videos])
        return cls(rows.to(device), real.to(device))


@dataclass(frozen=True)
class Batch:
    """Training pairs. Inference takes `Videos` alone, so it has no way to see a reference."""

    videos: Videos
    video_numbers: Tensor  # [pairs], equal where two captions describe one video
    words: Tensor  # [pairs, length], closed by END and padded
    triplets: Tensor  # [pairs, sentences, words of a triplet], padded
    negatives: Videos | None = None

    @property
    def real_words(self) -> Tensor:
        return self.words != PAD

    @property
    def previous_words(self) -> Tensor:
        return torch.nn.functional.pad(self.words[:, :-1], (1, 0), value=START)
