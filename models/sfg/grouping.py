"""The Sparse Frame Grouping block (§3.3), at clip level and at video level."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import gumbel_softmax, normalize, one_hot, pad

# Gumbel noise has a deviation of 1.28. Scores well under that make training's picks random, and unlike inference's.
LIKENESS, SALIENCE, MOST_SALIENCE = 12.0, 4.0, 2.0


@dataclass(frozen=True)
class Frames:
    values: Tensor  # [videos, frames, width]
    real: Tensor  # [videos, frames], False on padding
    rows: Tensor  # [videos, frames], the input row that each frame stands for


class HardGrouping(nn.Module, ABC):
    """Eq. 6 and 7: each anchor picks one frame and absorbs it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)

    @abstractmethod
    def scores(self, anchors: Tensor, frames: Tensor) -> Tensor:
        """[..., anchors, frames]"""

    def forward(self, anchors: Tensor, frames: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the new anchors [..., anchors, width] and the frame that each picked [..., anchors]."""
        scores = self.scores(anchors, frames).float().masked_fill(~real.unsqueeze(-2), -1e9)
        choice = gumbel_softmax(scores, hard=True) if self.training else one_hot(scores.argmax(-1), scores.shape[-1])
        return self.norm(anchors + choice.to(frames.dtype) @ frames), choice.argmax(-1)


class Grouping(HardGrouping):
    """By free queries and keys, at either level."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.query = nn.Linear(width, width, bias=False)
        self.key = nn.Linear(width, width, bias=False)

    def scores(self, anchors: Tensor, frames: Tensor) -> Tensor:
        # (qA)·(kV), with both projections moved to the anchors, which are fewer than the frames.
        return (self.query(anchors) @ self.key.weight) @ frames.mT / anchors.shape[-1] ** 0.5


class SalientGrouping(HardGrouping):
    """Picks the frame that says most, whatever the anchor. Within a clip, the likest would be the anchor itself."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.salience = nn.Sequential(nn.Linear(width, width // 2), nn.ReLU(), nn.Linear(width // 2, 1, bias=False))

    def scores(self, anchors: Tensor, frames: Tensor) -> Tensor:
        return SALIENCE * self.salience(frames).mT


class LikenessGrouping(SalientGrouping):
    """Picks a salient frame that is like the anchor. Left free, a video's anchors all learn to pick the same few."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.project = nn.Linear(width, width, bias=False)  # anchors and frames alike
        nn.init.eye_(self.project.weight)

    def scores(self, anchors: Tensor, frames: Tensor) -> Tensor:
        likeness = normalize(self.project(anchors), dim=-1) @ normalize(self.project(frames), dim=-1).mT
        # Bounded, so that it chooses among the frames of an event and can't draw an anchor out of its own.
        return LIKENESS * likeness + MOST_SALIENCE * (super().scores(anchors, frames) / MOST_SALIENCE).tanh()


class ClipGrouping(nn.Module):
    """SFG_clip: in each clip of `size` frames, one is the anchor and picks among that clip alone."""

    def __init__(self, width: int, size: int, grouping: Callable[[int], HardGrouping] = Grouping) -> None:
        super().__init__()
        self.size = size
        self.grouping = grouping(width)

    def forward(self, frames: Frames) -> tuple[Frames, Tensor]:
        """Returns one frame a clip, and the share of anchors that picked themselves."""
        missing = -frames.real.shape[1] % self.size
        values = pad(frames.values, (0, 0, 0, missing)).unflatten(1, (-1, self.size))  # [videos, clips, size, width]
        real, rows = (pad(part, (0, missing)).unflatten(1, (-1, self.size)) for part in (frames.real, frames.rows))
        members = real.sum(-1, keepdim=True)
        anchor = (torch.rand_like(members.float()) * members).long() if self.training else torch.zeros_like(members)
        grouped, picked = self.grouping(values.take_along_dim(anchor.unsqueeze(-1), 2), values, real)
        kept = Frames(grouped.squeeze(2), real.any(-1), rows.gather(2, picked).squeeze(2))
        return kept, (picked == anchor).squeeze(2)[kept.real].float().mean()
