"""An anchor leads each sentence, which the paper doesn't have.

Attention over the anchors can't tell the decoder which of them it has described. Here they are parted, in time order,
into as many runs as there are sentences, wherever neighbours differ most. A word is given the mean of its sentence's
run, and how many runs remain. The count is the caption's own in training, and estimated in inference.
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, one_hot, pad

from videoprose.models.sfg.grouping import Frames
from videoprose.models.sfg.plan import MOST_REMAINING, ridge_regression
from videoprose.models.text.sentence import Length

RIDGE = 0.01


class LeadingAnchors(nn.Module):
    count_weights: Tensor
    count_range: Tensor

    def __init__(self, width: int, anchors: int) -> None:
        super().__init__()
        self.anchors = anchors
        self.project = nn.Linear(width, width)
        self.remaining = nn.Embedding(MOST_REMAINING + 1, width)
        nn.init.normal_(self.remaining.weight, std=0.3)
        self.register_buffer("count_weights", torch.zeros(anchors + 2))
        self.register_buffer("count_range", torch.ones(2))

    def fit(self, videos: Iterable[Tensor], lengths: Sequence[Length]) -> None:
        """Regression of the sentence count on the video's length, and on how alike evenly spaced anchors are."""
        places = (torch.arange(self.anchors) + 0.5) / self.anchors
        cues = [_cues(torch.tensor(len(rows)), _likeness(rows.cpu()[(places * len(rows)).long()])) for rows in videos]
        counts = torch.tensor([length.sentences for length in lengths])
        self.count_weights.copy_(ridge_regression(torch.stack(cues), counts, [RIDGE] * len(self.count_weights)))
        self.count_range.copy_(torch.stack(counts.aminmax()))

    def lay_out(self, anchors: Frames, features: Tensor, real: Tensor, counts: Tensor | None) -> tuple[Tensor, Tensor]:
        """Each video's sentence count [videos], and what each of its runs leads with [videos, anchors, width]."""
        likeness = _likeness(features.take_along_dim(anchors.rows.unsqueeze(-1), 1))
        if counts is None:
            counts = (_cues(real.sum(1), likeness) @ self.count_weights).clamp(*self.count_range).round().long()
        is_parted = likeness.argsort(dim=1, stable=True).argsort(1) < counts[:, None] - 1
        members = one_hot(pad(is_parted.cumsum(1), (1, 0)), self.anchors).mT.to(anchors.values.dtype)
        return counts, self.project(members / members.sum(-1, keepdim=True).clamp(min=1) @ anchors.values)

    def embed(self, sentence: Tensor, counts: Tensor, leads: Tensor) -> Tensor:
        """`sentence` [videos, words] numbers each word's sentence from 0. With too few anchors, sentences share one."""
        counts = counts[:, None]
        run = sentence.minimum(counts - 1) * counts.clamp(max=self.anchors) // counts
        remaining = (counts - 1 - sentence).clamp(0, MOST_REMAINING)
        return leads.take_along_dim(run.unsqueeze(-1), 1) + self.remaining(remaining)


def _likeness(starts: Tensor) -> Tensor:
    """Of each anchor's row to the next one's."""
    return cosine_similarity(starts[..., :-1, :], starts[..., 1:, :], dim=-1)


def _cues(rows: Tensor, likeness: Tensor) -> Tensor:
    lengths = torch.stack([torch.ones_like(rows), rows, rows.log()], -1)
    return torch.cat([lengths, likeness.relu().sort(-1).values], -1)
