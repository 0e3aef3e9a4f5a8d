"""How far sampled sentences agree: the CIDEr-D that a candidate would get if the others were its references.

What is in the picture turns up in many samples, and what is invented in few. Importing this loads no torch.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from videoprose.models.text.prose import SMALL_WORDS, ngrams, words_of

ORDERS = range(1, 5)
LENGTH_SIGMA = 6.0
MOST_NGRAMS_KEPT = 50_000


@dataclass(frozen=True)
class DocumentFrequency:
    """Of how many segments each common n-gram was said. The rarer one is, the more it counts."""

    segments: int
    counts: dict[str, int]

    @classmethod
    def of(cls, segments: Sequence[Iterable[str]]) -> Self:
        counts: Counter[str] = Counter()
        for sentences in segments:
            counts.update(
                sorted({gram for each in sentences for size in ORDERS for gram in ngrams(words_of(each), size)})
            )
        return cls(len(segments), {gram: count for gram, count in counts.most_common(MOST_NGRAMS_KEPT) if count > 1})

    @classmethod
    def unknown(cls) -> Self:
        """Return the frequencies to use with no captions to count in: only the small words are common."""
        return cls(1000, dict.fromkeys(SMALL_WORDS, 500))

    def weight(self, gram: str) -> float:
        return math.log(self.segments / self.counts.get(gram, 1))


def agreements(candidates: Sequence[str], voters: Sequence[str], idf: DocumentFrequency) -> list[float]:
    """Return each candidate's mean similarity to the voters, from 0 to 1."""
    holders = defaultdict(list)
    for voter in map(words_of, voters):
        for gram, count, weight in _unit_vectors(voter, idf):
            holders[gram].append((count, weight, len(voter)))

    def agreement(words: list[str]) -> float:
        return sum(
            min(count, theirs)
            * weight
            * theirs
            * other
            * math.exp(-((len(words) - length) ** 2) / (2 * LENGTH_SIGMA**2))
            for gram, count, weight in _unit_vectors(words, idf)
            for theirs, other, length in holders[gram]
        )

    return [agreement(words_of(each)) / len(ORDERS) / max(1, len(voters)) for each in candidates]


def _unit_vectors(words: list[str], idf: DocumentFrequency) -> Iterable[tuple[str, int, float]]:
    """Yield each n-gram, its count, and a weight such that the counts of each order have unit length."""
    for size in ORDERS:
        counts = Counter(ngrams(words, size))
        norm = math.hypot(*(count * idf.weight(gram) for gram, count in counts.items()))
        if norm:
            yield from ((gram, count, idf.weight(gram) / norm) for gram, count in counts.items())
