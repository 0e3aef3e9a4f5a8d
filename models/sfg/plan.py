"""The sentence plan, which the paper doesn't have.

With few videos to learn from, a decoder finds it hard to tell how far it has come and when to stop. The plan says
both. It cuts the video into as many scenes as there are sentences; each sentence looks first at its own scene, and
knows how many remain. It uses no event times. The count is the caption's own in training, and estimated in inference.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from videoprose.models.rows import Rows
from videoprose.models.scenes import Scenes

MOST_REMAINING = 2
SCENE_PRICES = (2.0, 3.0, 4.5, 7.0)
MOST_SCENES = 20


class SentencePlan(nn.Module):
    count_weights: Tensor
    count_range: Tensor

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.remaining = nn.Embedding(MOST_REMAINING + 1, width)
        self.opening = nn.Embedding(2, width)
        for embedding in (self.remaining, self.opening):
            nn.init.normal_(embedding.weight, std=0.3)
        self.log_focus = nn.Parameter(torch.linspace(2.3, 1.3, heads))  # from a strict head to a looser one
        self.register_buffer("count_weights", torch.zeros(3 + len(SCENE_PRICES)))
        self.register_buffer("count_range", torch.ones(2))

    def fit(self, videos: Iterable[Tensor], sentence_counts: Sequence[float]) -> None:
        """Ridge regression of the sentence count on the video's length and its numbers of scenes."""
        cues = torch.tensor([_cues(rows.cpu().numpy()) for rows in videos], dtype=torch.float64)
        counts = torch.tensor(sentence_counts, dtype=torch.float64)
        ridge = torch.eye(cues.shape[1])
        ridge[0, 0] = 0
        self.count_weights.copy_(torch.linalg.solve(cues.T @ cues + ridge, cues.T @ counts))
        self.count_range.copy_(torch.stack([counts.min(), counts.max()]))

    def lay_out(self, features: Tensor, real: Tensor, counts: Tensor | None) -> tuple[Tensor, Tensor]:
        """Each video's sentence count [videos], estimated unless it is given, and each row's scene [videos, rows]."""
        videos = [rows[kept].cpu().numpy() for rows, kept in zip(features, real, strict=True)]
        if counts is None:
            cues = features.new_tensor([_cues(rows) for rows in videos])
            counts = (cues @ self.count_weights).clamp(*self.count_range).round().long()
        scenes = [Scenes(rows).of_each_row(count) for rows, count in zip(videos, counts.tolist(), strict=True)]
        by_row = torch.from_numpy(np.concatenate(scenes)).to(real.device)
        return counts, torch.zeros_like(real, dtype=torch.long).masked_scatter(real, by_row)

    def embed(self, sentence: Tensor, counts: Tensor) -> Tensor:
        """`sentence` [videos, words] numbers each word's sentence from 0."""
        remaining = (counts[:, None] - 1 - sentence).clamp(0, MOST_REMAINING)
        return self.remaining(remaining) + self.opening((sentence == 0).long())

    def attention_bias(self, sentence: Tensor, scene: Tensor) -> Tensor:
        """[videos, heads, words, frames], given each frame's scene [videos, frames]."""
        return -self.log_focus.exp()[:, None, None] * (scene[:, None] - sentence[..., None]).abs()[:, None]


def _cues(rows: Rows) -> list[float]:
    return [1, len(rows), math.log(len(rows)), *Scenes(rows).natural_counts(SCENE_PRICES, MOST_SCENES)]
