"""The Phrase Encoder (Eq. 2) and the Phrase Suppressor (Algorithm 1), for many prefixes of a caption at once."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from videoprose.models.fast_cpu import Linear
from videoprose.models.layers import sinusoids
from videoprose.models.settings import SGNSettings


class Phrases(NamedTuple):
    """The phrases that survive, packed in one list that is ordered by step and then by caption."""

    kept: Tensor  # [steps, captions, length]: which words' phrases survive
    values: Tensor  # [surviving phrases, width]
    own_attention: Tensor  # [surviving phrases]: the weight of each phrase's own word in it


def visible_words(length: int, device: torch.device) -> Tensor:
    """Return the mask [step, word] of each step's partial caption. Only the first step sees <SOS>."""
    visible = torch.ones(length, length, dtype=torch.bool, device=device).tril()
    visible[1:, 0] = False
    return visible


def survivors(attention: Tensor, visible: Tensor, threshold: float) -> Tensor:
    """Return which phrases survive Algorithm 1: [..., phrase]. `attention` is A [..., phrase, word].

    Of two phrases that resemble each other, the one more like all the others goes, and of a tied pair the later.
    So the first of the least redundant phrases always survives.
    """
    order = torch.arange(attention.shape[-1], device=attention.device)
    pairs = visible.unsqueeze(-1) & visible.unsqueeze(-2) & (order[:, None] != order)
    similarity = attention @ attention.mT  # R
    similarity = (similarity + similarity.mT) / 2 * pairs  # exactly symmetric, or rounding would break ties
    redundancy = similarity.sum(-1)
    own, other = redundancy.unsqueeze(-1), redundancy.unsqueeze(-2)
    loses = (own > other) | ((own == other) & (order[:, None] > order))
    return visible & ~((similarity > threshold) & loses).any(-1)


class PhraseEncoder(nn.Module):
    """One self-attention layer with one head. It runs both ways inside a prefix, and never past the prefix's end."""

    def __init__(self, settings: SGNSettings) -> None:
        super().__init__()
        width, key_width = settings.word_width, settings.phrase_key_width
        self.threshold = settings.similarity_threshold if settings.suppress else None
        self.sharpness, self.distance_penalty = settings.phrase_sharpness, settings.phrase_distance_penalty
        self.query = Linear(width, key_width)
        self.key = Linear(width, key_width) if settings.phrase_attention == "projections" else None
        self.value = Linear(width, key_width)
        self.out = Linear(key_width, width)
        self.attention_norm = nn.LayerNorm(width)
        inner = settings.phrase_inner_width
        self.feed_forward = nn.Sequential(Linear(width, inner), nn.ReLU(), Linear(inner, width))
        self.norm = nn.LayerNorm(width)

    def forward(self, words: Tensor, visible: Tensor, active: Tensor) -> Phrases:
        """Encode and suppress the phrases of every step.

        `words` is [captions, length, width] and `visible` [steps, length]. `active` [steps, captions] is False once a
        caption has ended.
        """
        words, attention = self.attend(words, visible)
        kept = visible[:, None] & active[..., None]
        if self.threshold is not None:
            with torch.autocast(words.device.type, enabled=False):
                kept = survivors(attention.detach(), kept, self.threshold)
        attended = (attention @ self.value(words))[kept]
        phrases = self.attention_norm(select_kept(words, kept) + self.out(attended))
        own_attention = attention.detach().diagonal(dim1=-2, dim2=-1)[kept]
        return Phrases(kept, self.norm(phrases + self.feed_forward(phrases)), own_attention)

    def attend(self, words: Tensor, visible: Tensor) -> tuple[Tensor, Tensor]:
        """Return the words with their positions added, and A [steps, captions, phrase, word]."""
        positions = torch.arange(words.shape[1], device=words.device)
        words = words + sinusoids(positions, words.shape[2])
        # A pair of words scores the same in every prefix. Only the softmax's reach differs.
        return words, self._scores(words, positions).masked_fill(~visible[:, None, None], -torch.inf).softmax(-1)

    def _scores(self, words: Tensor, positions: Tensor) -> Tensor:
        """Score every pair of words, before the softmax: [captions, phrase, word]."""
        if self.key is not None:
            return (self.query(words) @ self.key(words).mT / self.key.out_features**0.5).float()
        # With keys of its own, every word soon attends to the latest one, and all phrases but one are suppressed.
        # Under a cosine no word can outscore a phrase's own, so phrases coincide only by joining their words.
        directions = normalize(self.query(words).float(), dim=-1)
        distances = (positions[:, None] - positions).abs()
        return self.sharpness * directions @ directions.mT - self.distance_penalty * distances


def select_kept(words: Tensor, kept: Tensor) -> Tensor:
    """Return the word at the centre of each surviving phrase."""
    _, caption, position = kept.nonzero(as_tuple=True)
    return words.flatten(0, 1).index_select(0, caption * words.shape[1] + position)
