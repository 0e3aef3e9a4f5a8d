"""Which words may come next."""

import torch
from torch import Tensor

from videoprose.models.text.grammar import ACTOR, FINITE, NEVER_LAST, singular
from videoprose.models.text.vocabulary import END, PAD, START, STOP, UNKNOWN, Vocabulary

ARTICLES = ("a", "an")
DANGLING_WORDS = (*ARTICLES, "the", "and", "or", "their", "its")  # however few the captions were to learn from


class Rules:
    def __init__(self, vocabulary: Vocabulary, roles: Tensor, block_ngrams: int) -> None:
        self._finite, self._actor, self._never_last = (roles & role > 0 for role in (FINITE, ACTOR, NEVER_LAST))
        self._never_last[[START, STOP, *vocabulary.known(DANGLING_WORDS)]] = True
        self._articles = torch.tensor(vocabulary.known(ARTICLES), dtype=torch.long, device=roles.device)
        nouns: dict[str, int] = {}
        numbers = [nouns.setdefault(singular(token.lower()), len(nouns)) for token in vocabulary.tokens]
        self._noun = torch.tensor(numbers, device=roles.device)  # the same for "man" and "men"
        self._size = block_ngrams

    def forbid_broken_prose(self, scores: Tensor, words: Tensor) -> None:
        scores[:, [PAD, START, UNKNOWN]] = -torch.inf
        unfinished = self._is_unfinished(words)
        scores[unfinished, END] = scores[unfinished, STOP] = -torch.inf

    def _is_unfinished(self, words: Tensor) -> Tensor:
        stops, last = (words == STOP).cumsum(1), words[:, -1]
        in_sentence = stops == stops[:, -1:]
        lacks_verb = self._finite.any() & ~(self._finite[words] & in_sentence).any(1)
        # "Two men are talking to a man" brings its actor in again, with nothing to tell the two apart.
        is_new = self._actor[last] & torch.isin(words[:, -2:-1], self._articles).any(1)
        is_known = ((self._noun[words] == self._noun[last, None]) & in_sentence)[:, :-1].any(1)
        return self._never_last[last] | lacks_verb | (is_new & is_known)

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
