"""The sentence plan, which the paper doesn't have.

With few videos to learn from, a decoder finds it hard to tell how far it has come and when to stop. The plan says
both. It cuts the video into as many scenes as there are sentences; each sentence looks first at its own scene, and
knows how many remain. It uses no event times. The count is the caption's own in training, and estimated in inference.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from videoprose.models.rows import Rows
from videoprose.models.scenes import Scenes
from videoprose.models.text.sentence import Length

MOST_REMAINING = 2
SCENE_PRICES = (2.0, 3.0, 4.5, 7.0)
MOST_SCENES = 20
CONTENT_RIDGE = 4.0  # for each feature, since together they say only a little


class SentencePlan(nn.Module):
    count_weights: Tensor  # [sentences and words, cues]
    count_range: Tensor  # of sentences

    def __init__(self, width: int, heads: int, feature_width: int) -> None:
        super().__init__()
        self.remaining = nn.Embedding(MOST_REMAINING + 1, width)
        self.opening = nn.Embedding(2, width)
        for embedding in (self.remaining, self.opening):
            nn.init.normal_(embedding.weight, std=0.3)
        self.log_focus = nn.Parameter(torch.linspace(2.3, 1.3, heads))  # from a strict head to a looser one
        self._ridge = [0.0, *[1.0] * (2 + len(SCENE_PRICES)), *[CONTENT_RIDGE * feature_width] * feature_width]
        self.register_buffer("count_weights", torch.zeros(len(Length._fields), len(self._ridge)))
        self.register_buffer("count_range", torch.ones(2))

    def fit(self, videos: Iterable[Tensor], lengths: Sequence[Length]) -> None:
        """Ridge regression of a caption's length on the video's, on its numbers of scenes and on its mean row."""
        cues = torch.from_numpy(np.stack([_cues(rows.cpu().numpy()) for rows in videos]))
        counts = torch.tensor(lengths)
        self.count_weights.copy_(ridge_regression(cues, counts, self._ridge).T)
        self.count_range.copy_(torch.stack(counts[:, 0].aminmax()))

    def lay_out(self, features: Tensor, real: Tensor, counts: Tensor | None) -> tuple[Tensor, Tensor]:
        """Each video's sentences and words [videos, 2], and each row's scene [videos, rows].

        Given `counts` of sentences are taken as they are, and then no number of words is planned.
        """
        videos = [rows[kept].cpu().numpy() for rows, kept in zip(features, real, strict=True)]
        words = features.new_zeros(len(videos))
        if counts is None:
            sentences, words = self.count_weights @ features.new_tensor(np.stack(list(map(_cues, videos)))).T
            counts = sentences.clamp(*self.count_range).round().long()
        scenes = [Scenes(rows).of_each_vector(count) for rows, count in zip(videos, counts.tolist(), strict=True)]
        by_row = torch.from_numpy(np.concatenate(scenes)).to(real.device)
        return torch.stack([counts, words], 1), torch.zeros_like(real, dtype=torch.long).masked_scatter(real, by_row)

    def embed(self, sentence: Tensor, counts: Tensor) -> Tensor:
        """`sentence` [videos, words] numbers each word's sentence from 0."""
        remaining = (counts[:, None] - 1 - sentence).clamp(0, MOST_REMAINING)
        return self.remaining(remaining) + self.opening((sentence == 0).long())

    def attention_bias(self, sentence: Tensor, scene: Tensor) -> Tensor:
        """[videos, heads, words, frames], given each frame's scene [videos, frames]."""
        return -self.log_focus.exp()[:, None, None] * (scene[:, None] - sentence[..., None]).abs()[:, None]


def ridge_regression(cues: Tensor, targets: Tensor, penalties: Sequence[float]) -> Tensor:
    cues = cues.double()
    return torch.linalg.solve(cues.T @ cues + torch.tensor(penalties).diag(), cues.T @ targets.double())


def _cues(rows: Rows) -> NDArray[np.float64]:
    scene_counts = Scenes(rows).natural_counts(SCENE_PRICES, MOST_SCENES)
    return np.concatenate([[1, len(rows), math.log(len(rows))], scene_counts, rows.mean(0)])
