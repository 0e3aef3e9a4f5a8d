"""The Sparse Frame Grouping block (§3.3), at clip level and at video level."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import gumbel_softmax, one_hot, pad


@dataclass(frozen=True)
class Frames:
    values: Tensor  # [videos, frames, width]
    real: Tensor  # [videos, frames], False on padding
    rows: Tensor  # [videos, frames], the input row that each frame stands for


class Grouping(nn.Module):
    """Eq. 6 and 7: each anchor picks one frame and absorbs it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        # Without these projections an anchor that is a frame scores highest against itself.
        self.query = nn.Linear(width, width, bias=False)
        self.key = nn.Linear(width, width, bias=False)
        self.norm = nn.LayerNorm(width)

    def forward(self, anchors: Tensor, frames: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the new anchors [..., anchors, width] and the frame that each picked [..., anchors]."""
        # (qA)·(kV), with both projections moved to the anchors, which are fewer than the frames.
        scores = (self.query(anchors) @ self.key.weight) @ frames.mT / anchors.shape[-1] ** 0.5
        scores = scores.float().masked_fill(~real.unsqueeze(-2), -1e9)
        choice = gumbel_softmax(scores, hard=True) if self.training else one_hot(scores.argmax(-1), scores.shape[-1])
        return self.norm(anchors + choice.to(frames.dtype) @ frames), choice.argmax(-1)


class ClipGrouping(nn.Module):
    """SFG_clip: in each clip of `size` frames, one is the anchor and picks among that clip alone."""

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.size = size
        self.grouping = Grouping(width)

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
