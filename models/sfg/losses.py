"""Intra- and inter-video contrastive learning (§3.4). Every input is a unit vector per video."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize


def unit_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Average each video's unmasked vectors, and scale the mean to unit length."""
    return normalize((values.float() * mask.unsqueeze(-1)).sum(1), dim=-1)


def intra_loss(anchors: Tensor, triplets: Tensor, video_numbers: Tensor, temperature: float) -> Tensor:
    """Eq. 8 plus Eq. 9, as InfoNCE. A video's other captions in the batch are masked out."""
    own = torch.arange(len(anchors), device=anchors.device)
    same_video = (video_numbers[:, None] == video_numbers) & (own[:, None] != own)
    scores = (anchors @ triplets.T / temperature).masked_fill(same_video, -torch.inf)
    both_ways = cross_entropy(scores, own, reduction="sum") + cross_entropy(scores.T, own, reduction="sum")
    return both_ways / max(len(own), 1)


def inter_loss(anchors: Tensor, unpicked: Tensor, triplets: Tensor, margin: float) -> Tensor:
    """Eq. 10, with the sign of its prose: anchors lie nearer the triplets than the other frames do."""
    hinges = ((unpicked * triplets).sum(-1) - (anchors * triplets).sum(-1) + margin).relu()
    return hinges.sum() / max(len(hinges), 1)
