"""Layers that both SFG and SGN use."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from videoprose.models.rows import Rows


class FeatureNorm(nn.Module):
    """Centres each feature, and gives each stream unit variance so that no backbone's scale wins."""

    mean: Tensor
    scale: Tensor

    def __init__(self, stream_widths: Sequence[int]) -> None:
        super().__init__()
        self.stream_widths = list(stream_widths)
        self.register_buffer("mean", torch.zeros(sum(stream_widths)))
        self.register_buffer("scale", torch.ones(sum(stream_widths)))
        self._adopted = False

    def adopt(self, other: "FeatureNorm") -> None:
        """Copy `other`'s statistics, and ignore later calls of `fit`: weights trained behind `other` depend on them."""
        self.load_state_dict(other.state_dict())
        self._adopted = True

    def fit(self, rows_of: Callable[[int], Rows], count: int) -> None:
        """Estimate the statistics from `count` videos, each of which weighs the same."""
        if self._adopted:
            return
        moments = torch.zeros(2, len(self.mean), dtype=torch.float64)
        for video in range(count):
            rows = torch.from_numpy(rows_of(video)).double()
            moments += torch.stack([rows.mean(0), rows.square().mean(0)]) / count
        variances = (moments[1] - moments[0].square()).split(self.stream_widths)
        self.mean.copy_(moments[0])
        self.scale.copy_(torch.cat([part.mean().clamp(min=1e-12).rsqrt().expand(len(part)) for part in variances]))

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.mean).mul_(self.scale)


def sinusoids(positions: Tensor, width: int) -> Tensor:
    """Return the transformer's sinusoidal encoding of each position: [..., width]."""
    frequencies = 10_000 ** -torch.linspace(0, 1, width // 2, device=positions.device)
    angles = positions.unsqueeze(-1) * frequencies
    return torch.cat([angles.sin(), angles.cos()], -1)
