"""The inputs of a captioner: padded videos for inference, and batches of videos and captions for training."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from videoprose.models.rows import Rows
from videoprose.models.text.vocabulary import PAD, START


@dataclass(frozen=True)
class Videos:
    features: Tensor  # [videos, frames, width]
    mask: Tensor  # [videos, frames], False on padding
    positions: Tensor | None = None  # [videos, frames], each frame's index before any were dropped; None if none were

    @classmethod
    def stack(
        cls, videos: Sequence[Rows], device: torch.device, positions: Sequence[NDArray[np.int64]] | None = None
    ) -> Self:
        """Pad the videos to the length of the longest, and move them to the device."""
        features = pad_sequence([torch.from_numpy(video) for video in videos], batch_first=True)
        mask = torch.arange(features.shape[1]) < torch.tensor([[len(video)] for video in videos])
        if positions is None:
            return cls(features.to(device), mask.to(device))
        padded_positions = pad_sequence([torch.from_numpy(each) for each in positions], batch_first=True)
        return cls(features.to(device), mask.to(device), padded_positions.to(device))


@dataclass(frozen=True)
class Batch:
    """Pairs of a video and a caption, for training. Inference takes `Videos` alone, so it can't see a reference."""

    videos: Videos
    video_numbers: Tensor  # [pairs], equal where two captions describe one video
    words: Tensor  # [pairs, length], closed by END and padded
    triplets: Tensor  # [pairs, sentences, words of a triplet], padded
    negatives: Videos | None = None

    @property
    def word_mask(self) -> Tensor:
        """[pairs, length], False on padding."""
        return self.words != PAD

    @property
    def previous_words(self) -> Tensor:
        """The decoder's inputs under teacher forcing: START, and then every word but the last."""
        return torch.nn.functional.pad(self.words[:, :-1], (1, 0), value=START)
