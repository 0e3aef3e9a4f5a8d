"""The Phrase Encoder (Eq. 2) and the Phrase Suppressor (Algorithm 1), for many prefixes of a caption at once."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from videoprose.models.layers import sinusoids
from videoprose.models.settings import SGNSettings

LIKENESS, DISTANCE = 3.0, 0.5  # what a cosine of 1 adds to a pair of words' score, and each word between takes


def visible_words(length: int, device: torch.device) -> Tensor:
    """[step, word]: the partial caption of each step. <SOS> is the whole of the first, and part of no other."""
    visible = torch.ones(length, length, dtype=torch.bool, device=device).tril()
    visible[1:, 0] = False
    return visible


def survivors(attention: Tensor, visible: Tensor, threshold: float) -> Tensor:
    """Algorithm 1. `attention` is A [..., phrase, word]; `visible` and the result are [..., phrase].

    Of two phrases that resemble each other, the one more like all the others goes, and of a tied pair the later.
    So the first of the least redundant phrases always survives.
    """
    order = torch.arange(attention.shape[-1], device=attention.device)
    pairs = visible.unsqueeze(-1) & visible.unsqueeze(-2) & (order[:, None] != order)
    similarity = attention @ attention.mT  # R
    similarity = (similarity + similarity.mT) / 2 * pairs  # exactly symmetric, or rounding would break ties
    redundancy = similarity.sum(-1)
    mine, theirs = redundancy.unsqueeze(-1), redundancy.unsqueeze(-2)
    loses = (mine > theirs) | ((mine == theirs) & (order[:, None] > order))
    return visible & ~((similarity > threshold) & loses).any(-1)


class PhraseEncoder(nn.Module):
    """One self-attention layer with one head. It runs both ways inside a prefix, and never past the prefix's end."""

    def __init__(self, settings: SGNSettings) -> None:
        super().__init__()
        width, key_width = settings.word_width, settings.phrase_key_width
        self.threshold = settings.similarity_threshold if settings.suppress else None
        self.query = nn.Linear(width, key_width)
        self.key = nn.Linear(width, key_width) if settings.phrase_attention == "projections" else None
        self.value = nn.Linear(width, key_width)
        self.out = nn.Linear(key_width, width)
        self.attention_norm = nn.LayerNorm(width)
        inner = settings.phrase_inner_width
        self.feed_forward = nn.Sequential(nn.Linear(width, inner), nn.ReLU(), nn.Linear(inner, width))
        self.norm = nn.LayerNorm(width)

    def forward(self, words: Tensor, visible: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
        """`words` is [captions, length, width], `visible` [steps, length] and `wanted` [steps, captions].

        Returns which phrases survive [steps, captions, length], and those phrases alone [survivors, width].
        """
        words, attention = self.attend(words, visible)
        alive = visible[:, None] & wanted[..., None]
        if self.threshold is not None:
            with torch.autocast(words.device.type, enabled=False):
                alive = survivors(attention.detach(), alive, self.threshold)
        attended = (attention @ self.value(words))[alive]
        phrases = self.attention_norm(select_alive(words, alive) + self.out(attended))
        return alive, self.norm(phrases + self.feed_forward(phrases))

    def attend(self, words: Tensor, visible: Tensor) -> tuple[Tensor, Tensor]:
        """The words with their positions, and A [steps, captions, phrase, word]."""
        positions = torch.arange(words.shape[1], device=words.device)
        words = words + sinusoids(positions, words.shape[2])
        # A pair of words scores the same in every prefix. Only the softmax's reach differs.
        return words, self._scores(words, positions).masked_fill(~visible[:, None, None], -torch.inf).softmax(-1)

    def _scores(self, words: Tensor, positions: Tensor) -> Tensor:
        if self.key is not None:
            return (self.query(words) @ self.key(words).mT / self.key.out_features**0.5).float()
        # With keys of its own, every word soon attends to the latest one, and all phrases but one are suppressed.
        # Under a cosine no word can outscore a phrase's own, so phrases coincide only by joining their words.
        directions = normalize(self.query(words).float(), dim=-1)
        return LIKENESS * directions @ directions.mT - DISTANCE * (positions[:, None] - positions).abs()


def select_alive(words: Tensor, alive: Tensor) -> Tensor:
    """The word behind each surviving phrase."""
    _, caption, position = alive.nonzero(as_tuple=True)
    return words.flatten(0, 1).index_select(0, caption * words.shape[1] + position)
