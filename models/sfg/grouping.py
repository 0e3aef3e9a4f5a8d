"""The Sparse Frame Grouping block (§3.3), at clip level and at video level."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import gumbel_softmax, normalize, one_hot, pad

from videoprose.models.fast_cpu import Linear

# Gumbel noise has a deviation of 1.28. Scores well under that make training's picks random, and unlike inference's.
SIMILARITY_SCALE = 12.0
SALIENCE_SCALE = 4.0
MAX_SALIENCE = 2.0

Selection = Literal["hard", "soft"]


@dataclass(frozen=True)
class Frames:
    values: Tensor  # [videos, frames, width]
    mask: Tensor  # [videos, frames], False on padding
    indices: Tensor  # [videos, frames], the input frame that each one stands for


class GroupingBlock(nn.Module, ABC):
    """Eq. 6 and 7: each anchor selects a frame, and adds it to itself. Subclasses say how frames are scored."""

    def __init__(self, width: int, selection: Selection = "hard") -> None:
        super().__init__()
        self.selection = selection
        self.norm = nn.LayerNorm(width)

    @abstractmethod
    def scores(self, anchors: Tensor, frames: Tensor) -> Tensor:
        """Score every frame for every anchor: [..., anchors, frames]."""

    def select(self, anchors: Tensor, frames: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return what each anchor selects [..., anchors, width], and the index of its top frame [..., anchors]."""
        scores = self.scores(anchors, frames).float().masked_fill(~mask.unsqueeze(-2), -1e9)
        if self.training:
            weights = gumbel_softmax(scores, hard=self.selection == "hard")  # Eq. 7
        else:
            weights = one_hot(scores.argmax(-1), scores.shape[-1])  # Eq. 6
        return weights.to(frames.dtype) @ frames, weights.argmax(-1)

    def forward(self, anchors: Tensor, frames: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return the updated anchors [..., anchors, width], and the index of each one's top frame [..., anchors]."""
        selected, picked = self.select(anchors, frames, mask)
        return self.norm(anchors + selected), picked


class ProductGrouping(GroupingBlock):
    """Scores by the plain product A × V, as printed. An anchor that is a frame then nearly always selects itself."""

    def scores(self, anchors: Tensor, frames: Tensor) -> Tensor:
        return anchors @ frames.mT


class ProjectedGrouping(GroupingBlock):
    """Scores by learned query and key projections, at either level."""

    def __init__(self, width: int, selection: Selection = "hard") -> None:
        super().__init__(width, selection)
        self.query = Linear(width, width, bias=False)
        self.key = Linear(width, width, bias=False)

    def scores(self, anchors: Tensor, frames: Tensor) -> Tensor:
        # (qA)·(kV), with both projections moved to the anchors, which are fewer than the frames.
        return (self.query(anchors) @ self.key.weight) @ frames.mT / anchors.shape[-1] ** 0.5


class SalientGrouping(GroupingBlock):
    """Scores by a learned salience, whatever the anchor. Within a clip, the most similar frame is the anchor itself."""

    def __init__(self, width: int, selection: Selection = "hard") -> None:
        super().__init__(width, selection)
        self.salience = nn.Sequential(Linear(width, width // 2), nn.ReLU(), Linear(width // 2, 1, bias=False))

    def scores(self, anchors: Tensor, frames: Tensor) -> Tensor:
        return SALIENCE_SCALE * self.salience(frames).mT


class SimilarityGrouping(SalientGrouping):
    """Scores by similarity to the anchor plus salience. With free projections, all anchors pick the same few frames."""

    def __init__(self, width: int, selection: Selection = "hard") -> None:
        super().__init__(width, selection)
        self.project = Linear(width, width, bias=False)  # of both anchors and frames
        nn.init.eye_(self.project.weight)

    def scores(self, anchors: Tensor, frames: Tensor) -> Tensor:
        similarity = normalize(self.project(anchors), dim=-1) @ normalize(self.project(frames), dim=-1).mT
        # Bounded, so that it chooses among the frames of an event and can't draw an anchor out of its own.
        salience = MAX_SALIENCE * (super().scores(anchors, frames) / MAX_SALIENCE).tanh()
        return SIMILARITY_SCALE * similarity + salience


# By the `selector` setting: the block for clip-level grouping, and the one for video-level grouping.
SELECTORS: dict[str, tuple[type[GroupingBlock], type[GroupingBlock]]] = {
    "likeness": (SalientGrouping, SimilarityGrouping),
    "projections": (ProjectedGrouping, ProjectedGrouping),
    "product": (ProductGrouping, ProductGrouping),
}


class ClipGrouping(nn.Module):
    """SFG_clip: in each clip of `size` frames, one frame is the anchor, and selects a frame of that clip."""

    def __init__(self, grouping: GroupingBlock, size: int, output: Literal["sum", "frame"]) -> None:
        super().__init__()
        self.grouping, self.size, self.output = grouping, size, output

    def forward(self, frames: Frames) -> tuple[Frames, Tensor]:
        """Return one frame for each clip, and the share of anchors that selected themselves."""
        missing = -frames.mask.shape[1] % self.size
        values = pad(frames.values, (0, 0, 0, missing)).unflatten(1, (-1, self.size))  # [videos, clips, size, width]
        mask, indices = (
            pad(part, (0, missing)).unflatten(1, (-1, self.size)) for part in (frames.mask, frames.indices)
        )
        anchor = self._anchor_indices(mask.sum(-1, keepdim=True))
        anchors = values.take_along_dim(anchor.unsqueeze(-1), 2)
        selected, picked = self.grouping.select(anchors, values, mask)
        grouped = self.grouping.norm(selected if self.output == "frame" else anchors + selected)
        kept = Frames(grouped.squeeze(2), mask.any(-1), indices.gather(2, picked).squeeze(2))
        return kept, (picked == anchor).squeeze(2)[kept.mask].float().mean()

    def _anchor_indices(self, sizes: Tensor) -> Tensor:
        """Choose each clip's anchor among its `sizes` [videos, clips, 1] frames."""
        if self.training:
            return (torch.rand_like(sizes.float()) * sizes).long()
        if self.output == "sum":
            return torch.zeros_like(sizes)
        # The positions take turns, so each is the anchor as often as in training, and no caption depends on chance.
        clips = torch.arange(sizes.shape[1], device=sizes.device)
        return clips[:, None] % sizes.clamp(min=1)
