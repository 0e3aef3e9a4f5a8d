"""Constraints on decoding: which words may come next, and which sentences are complete."""

from collections.abc import Sequence

import torch
from torch import Tensor

from videoprose.models.text.grammar import ACTOR, FINITE, NEVER_LAST, singular
from videoprose.models.text.vocabulary import END, PAD, START, STOP, UNKNOWN, Vocabulary

ARTICLES = ("a", "an")
DANGLING_WORDS = (*ARTICLES, "the", "and", "or", "their", "its")  # however few the captions were to learn from


class Rules:
    def __init__(self, vocabulary: Vocabulary, roles: Tensor, block_ngrams: int, whole_sentences: bool = True) -> None:
        """Without `whole_sentences` there are no rules of grammar: any sentence may end that isn't empty."""
        dangling = vocabulary.known(DANGLING_WORDS)
        if not whole_sentences:
            roles, dangling = torch.zeros_like(roles), []
        finite, actors, never_last = ((roles & role).nonzero()[:, 0].tolist() for role in (FINITE, ACTOR, NEVER_LAST))
        self._cannot_close = torch.tensor([START, STOP, *dangling, *never_last])
        self._finite, self._actors, self._articles = set(finite), set(actors), set(vocabulary.known(ARTICLES))
        self._tokens, self._size = vocabulary.tokens, block_ngrams

    def is_whole(self, sentence: Sequence[int]) -> bool:
        """Whether a finished sentence has a finite verb, and doesn't introduce its subject twice.

        This filters candidates. Forbidding such a sentence to end would make a good phrase run on instead.
        """
        if self._finite and self._finite.isdisjoint(sentence):
            return False
        # "Two men are talking to a man" introduces its subject again, with nothing to tell the two apart.
        *earlier, last = (singular(self._tokens[word].lower()) for word in sentence)
        return not (last in earlier and sentence[-1] in self._actors and sentence[-2] in self._articles)

    def forbid_broken_prose(self, scores: Tensor, words: Tensor) -> None:
        """Mask the special tokens in `scores`, and a sentence's end after a word that can't be the last."""
        scores[:, [PAD, START, UNKNOWN]] = -torch.inf
        unfinished = torch.isin(words[:, -1], self._cannot_close.to(words.device))
        scores[unfinished, END] = scores[unfinished, STOP] = -torch.inf

    def forbid_repeats(self, scores: Tensor, words: Tensor) -> None:
        """Mask a word that would follow itself, or that would repeat an n-gram of the caption so far."""
        size = self._size
        if not size:
            return
        scores.scatter_(1, words[:, -1:], -torch.inf)
        if words.shape[1] > size:
            runs = words[:, 1:].unfold(1, size, 1)  # [hypotheses, runs, size]
            recent = words[:, None, words.shape[1] - size + 1 :]
            repeats = (runs[..., :-1] == recent).all(-1) & (runs != STOP).all(-1)
            scores.scatter_(1, runs[..., -1].where(repeats, PAD), -torch.inf)
