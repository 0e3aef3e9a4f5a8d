"""Which words may come next."""

import torch
from torch import Tensor

from videoprose.models.text.vocabulary import END, PAD, START, STOP, UNKNOWN, Vocabulary

# No sentence ends with one of these.
DANGLING_WORDS = ("a", "an", "the", "and", "or", "their", "its")


class Rules:
    def __init__(self, vocabulary: Vocabulary, block_ngrams: int) -> None:
        self._cannot_close = torch.tensor([START, STOP, *vocabulary.known(DANGLING_WORDS)])
        self._size = block_ngrams

    def forbid_broken_prose(self, scores: Tensor, words: Tensor) -> None:
        scores[:, [PAD, START, UNKNOWN]] = -torch.inf
        unfinished = torch.isin(words[:, -1], self._cannot_close.to(words.device))
        scores[unfinished, END] = scores[unfinished, STOP] = -torch.inf

    def forbid_repeats(self, scores: Tensor, words: Tensor) -> None:
        """A word twice in a row, and a run of words that an earlier sentence, or this one, already has."""
        if not (size := self._size):
            return
        scores.scatter_(1, words[:, -1:], -torch.inf)
        if words.shape[1] > size:
            runs = words[:, 1:].unfold(1, size, 1)  # [hypotheses, runs, size]
            recent = words[:, None, words.shape[1] - size + 1 :]
            repeats = (runs[..., :-1] == recent).all(-1) & (runs != STOP).all(-1)
            scores.scatter_(1, runs[..., -1].where(repeats, PAD), -torch.inf)
