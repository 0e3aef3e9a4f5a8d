"""The progressive grouping transformer (§3.2)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from videoprose.models.fast_cpu import Dropout, Linear
from videoprose.models.layers import sinusoids
from videoprose.models.settings import SFGSettings
from videoprose.models.sfg.attention import FeedForward, SelfAttention
from videoprose.models.sfg.grouping import SELECTORS, ClipGrouping, Frames


@dataclass(frozen=True)
class Triplets:
    values: Tensor  # [videos, sentences, width]
    mask: Tensor  # [videos, sentences]


@dataclass(frozen=True)
class Encoding:
    frames: Frames
    anchors: Frames | None  # their indices are those of the frames that they started from
    unpicked: Frames | None  # the input of the last video-level grouping, with the picked frames masked out
    picks: list[Tensor]  # for each block, the input frame [videos, anchors] that each anchor picked
    measures: dict[str, Tensor]  # for the training log


class Block(nn.Module):
    def __init__(self, settings: SFGSettings) -> None:
        super().__init__()
        in_clips, in_video = SELECTORS[settings.selector]
        self.clip = None
        if settings.clip_size > 1:
            self.clip = ClipGrouping(
                in_clips(settings.width, settings.selection), settings.clip_size, settings.clip_output
            )
        self.video = in_video(settings.width, settings.selection) if settings.anchors else None
        self.attention = SelfAttention(settings.width, settings.heads, settings.dropout)
        self.feed_forward = FeedForward(settings.width, settings.dropout)
        self.norm = nn.LayerNorm(settings.width)

    def transform(self, frames: Frames) -> Frames:
        """Apply the transformer layer (Eq. 1 and 5)."""
        return replace(frames, values=self.norm(self.feed_forward(self.attention(frames.values, frames.mask))))


class Encoder(nn.Module):
    def __init__(self, settings: SFGSettings, stream_widths: Sequence[int]) -> None:
        super().__init__()
        self.settings = settings
        self.project = nn.Sequential(
            Dropout(settings.feature_dropout),
            Linear(sum(stream_widths), settings.width),
            nn.LayerNorm(settings.width),
        )
        self.blocks = nn.ModuleList(Block(settings) for _ in range(settings.encoder_blocks))
        # A frame's position says how many seconds have gone. An anchor's slot says how much of the video is left.
        has_slots = settings.anchors > 0 and settings.selector == "likeness"
        self.slots = nn.Parameter(0.5 * torch.randn(settings.anchors, settings.width)) if has_slots else None

    def forward(
        self, features: Tensor, mask: Tensor, triplets: Triplets | None = None, positions: Tensor | None = None
    ) -> Encoding:
        """Encode the videos. `triplets` and `positions` (see `Videos`) are given only in training."""
        indices = torch.arange(mask.shape[1], device=mask.device)
        position_codes = self._position_codes(indices if positions is None else positions)
        frames = Frames(self.project(features) + position_codes, mask, indices.expand_as(mask))
        anchors = unpicked = None
        picks: list[Tensor] = []
        measures: dict[str, Tensor] = {}
        for number, block in enumerate(self.blocks, 1):
            assert isinstance(block, Block)
            clip_last = self.settings.block_order == "clip_last" and number == len(self.blocks)
            if block.clip is not None and not clip_last:
                frames, measures[f"clip_{number}_self_picks"] = block.clip(frames)
            if block.video is not None:
                if anchors is None:
                    anchors = self._start_anchors(frames, triplets)
                values, picked = block.video(anchors.values, frames.values, frames.mask)  # Eq. 4
                anchors = replace(anchors, values=values)
                unpicked = replace(frames, mask=frames.mask.scatter(1, picked, False))
                picks.append(frames.indices.gather(1, picked))
                if number == 1:  # later, the frames that the anchors started from are gone
                    measures["anchor_self_picks"] = (picks[0] == anchors.indices).float().mean()
            frames = block.transform(frames)
            if block.clip is not None and clip_last:
                frames, measures[f"clip_{number}_self_picks"] = block.clip(frames)
        return Encoding(frames, anchors, unpicked, picks, measures)

    def _position_codes(self, positions: Tensor) -> Tensor:
        """Look up the sinusoids, which is quicker than computing them for every video of a batch."""
        every_position = torch.arange(int(positions.max()) + 1, device=positions.device)
        return sinusoids(every_position, self.settings.width)[positions]

    def _start_anchors(self, frames: Frames, triplets: Triplets | None) -> Frames:
        """Make the video-level anchors from frames or, in training and if the settings say so, from triplets."""
        count, start = self.settings.anchors, self.settings.anchor_start
        lengths = frames.mask.sum(1, keepdim=True)
        starts = (self._anchor_positions(lengths) * lengths).long()
        values = frames.values.take_along_dim(starts.unsqueeze(-1), 1)
        if self.training and triplets is not None and start != "frames":
            spare = count - triplets.mask.shape[1]  # a negative padding cuts
            filled = pad(triplets.mask, (0, spare))
            if start == "mixed":
                filled = filled & (torch.rand_like(lengths.float()) < 0.5)
            values = torch.where(filled.unsqueeze(-1), pad(triplets.values, (0, 0, 0, spare)), values)
        values = values if self.slots is None else values + self.slots
        return Frames(values, torch.ones_like(starts, dtype=torch.bool), frames.indices.gather(1, starts))

    def _anchor_positions(self, lengths: Tensor) -> Tensor:
        """Return where the anchors start, as ascending fractions of each video's length."""
        count = self.settings.anchors
        if self.settings.anchor_spacing == "even":
            return (torch.arange(count, device=lengths.device) + 0.5) / count
        # In inference the draw depends on the video alone, so its caption doesn't depend on its batch.
        generators = [None if self.training else torch.Generator().manual_seed(int(length)) for length in lengths]
        draws = torch.stack([torch.rand(count, generator=generator) for generator in generators])
        return draws.sort().values.to(lengths.device)
