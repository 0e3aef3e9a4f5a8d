"""Leading anchors, which the paper doesn't have: each sentence is conditioned on a run of consecutive anchors.

Attention over the anchors can't tell the decoder which of them it has described. Here they are split, in time order,
into as many runs as there are sentences, wherever neighbours differ most. A word is given the mean of its sentence's
run, and how many runs remain. The count is the caption's own in training, and estimated in inference.
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, one_hot, pad

from videoprose.models.sfg.grouping import Frames
from videoprose.models.sfg.plan import MAX_REMAINING, ridge_regression
from videoprose.models.text.sentence import Length

RIDGE = 0.01


class LeadingAnchors(nn.Module):
    count_weights: Tensor
    count_range: Tensor

    def __init__(self, width: int, anchors: int) -> None:
        super().__init__()
        self.anchors = anchors
        self.project = nn.Linear(width, width)
        self.remaining = nn.Embedding(MAX_REMAINING + 1, width)
        nn.init.normal_(self.remaining.weight, std=0.3)
        self.register_buffer("count_weights", torch.zeros(anchors + 2))
        self.register_buffer("count_range", torch.ones(2))

    def fit(self, videos: Iterable[Tensor], lengths: Sequence[Length]) -> None:
        """Fit a regression of the sentence count on the video's length and the similarity of its anchors."""
        positions = (torch.arange(self.anchors) + 0.5) / self.anchors
        predictors = []
        for video in videos:
            anchors = video.cpu()[(positions * len(video)).long()]
            predictors.append(_predictors(torch.tensor(len(video)), _neighbour_similarity(anchors)))
        counts = torch.tensor([length.sentences for length in lengths])
        self.count_weights.copy_(ridge_regression(torch.stack(predictors), counts, [RIDGE] * len(self.count_weights)))
        self.count_range.copy_(torch.stack(counts.aminmax()))

    def prepare(self, anchors: Frames, features: Tensor, mask: Tensor, counts: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return each video's sentence count [videos], and the projected mean of each run [videos, anchors, width]."""
        similarity = _neighbour_similarity(features.take_along_dim(anchors.indices.unsqueeze(-1), 1))
        if counts is None:
            counts = (_predictors(mask.sum(1), similarity) @ self.count_weights).clamp(*self.count_range).round().long()
        rank = similarity.argsort(dim=1, stable=True).argsort(1)
        is_boundary = rank < counts[:, None] - 1  # between the least similar neighbours
        members = one_hot(pad(is_boundary.cumsum(1), (1, 0)), self.anchors).mT.to(anchors.values.dtype)
        return counts, self.project(members / members.sum(-1, keepdim=True).clamp(min=1) @ anchors.values)

    def embed(self, sentence: Tensor, counts: Tensor, leads: Tensor) -> Tensor:
        """Embed each word's run, and how many sentences remain. With too few anchors, sentences share a run.

        `sentence` [videos, words] is the index of each word's sentence.
        """
        counts = counts[:, None]
        run = sentence.minimum(counts - 1) * counts.clamp(max=self.anchors) // counts
        remaining = (counts - 1 - sentence).clamp(0, MAX_REMAINING)
        return leads.take_along_dim(run.unsqueeze(-1), 1) + self.remaining(remaining)


def _neighbour_similarity(starts: Tensor) -> Tensor:
    """Return the cosine between each anchor's input features and the next anchor's."""
    return cosine_similarity(starts[..., :-1, :], starts[..., 1:, :], dim=-1)


def _predictors(frame_count: Tensor, similarity: Tensor) -> Tensor:
    lengths = torch.stack([torch.ones_like(frame_count), frame_count, frame_count.log()], -1)
    return torch.cat([lengths, similarity.relu().sort(-1).values], -1)
