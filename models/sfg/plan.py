"""The sentence plan, which the paper doesn't have.

With few videos to learn from, a decoder finds it hard to tell how far it has come and when to stop. The plan says
both: sentence k of K looks first at the k-th part of the video, and knows how many sentences remain. It uses no
event times. K is the caption's own in training, and is estimated from the features in inference.
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

MOST_REMAINING = 2


class SentencePlan(nn.Module):
    count_weights: Tensor
    count_range: Tensor

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.remaining = nn.Embedding(MOST_REMAINING + 1, width)
        self.opening = nn.Embedding(2, width)
        for embedding in (self.remaining, self.opening):
            nn.init.normal_(embedding.weight, std=0.3)
        self.log_focus = nn.Parameter(torch.linspace(2.0, 0.5, heads))  # from a narrow head to a wide one
        self.register_buffer("count_weights", torch.zeros(4))
        self.register_buffer("count_range", torch.ones(2))

    def fit(self, videos: Iterable[Tensor], sentence_counts: Sequence[float]) -> None:
        """Ridge regression of the sentence count on the video's length and variety."""
        cues = torch.stack([_cues(rows) for rows in videos]).double().cpu()
        counts = torch.tensor(sentence_counts, dtype=torch.float64)
        ridge = torch.diag(torch.tensor([0.0, 0.1, 0.1, 0.1]))
        self.count_weights.copy_(torch.linalg.solve(cues.T @ cues + ridge, cues.T @ counts))
        self.count_range.copy_(torch.stack([counts.min(), counts.max()]))

    def estimate_counts(self, features: Tensor, real: Tensor) -> Tensor:
        cues = torch.stack([_cues(rows[kept]) for rows, kept in zip(features, real, strict=True)])
        return (cues @ self.count_weights).clamp(*self.count_range).round().long()

    def embed(self, sentence: Tensor, counts: Tensor) -> Tensor:
        """`sentence` [videos, words] numbers each word's sentence from 0. `counts` is [videos]."""
        remaining = (counts[:, None] - 1 - sentence).clamp(0, MOST_REMAINING)
        return self.remaining(remaining) + self.opening((sentence == 0).long())

    def attention_bias(self, sentence: Tensor, counts: Tensor, positions: Tensor) -> Tensor:
        """[videos, heads, words, frames], for frames at `positions` between 0 and 1."""
        distance = (positions * counts[:, None])[:, None] - (sentence[..., None] + 0.5)  # in sentences
        return -self.log_focus.exp()[:, None, None] * distance.square()[:, None]


def _cues(rows: Tensor) -> Tensor:
    directions = normalize(rows, dim=-1)
    length = rows.new_tensor(len(rows))
    # About k for a video of k unlike scenes.
    variety = length.square() / (directions @ directions.T).square().sum().clamp(min=1)
    return torch.stack([torch.ones_like(length), length, length.log(), variety.log()])
