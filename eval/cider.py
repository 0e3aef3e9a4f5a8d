"""CIDEr-D with the references prepared once, for scoring every epoch. It equals pycocoevalcap's."""

import math
from collections import Counter
from collections.abc import Sequence

ORDERS = range(1, 5)
LENGTH_SIGMA = 6.0

Words = Sequence[str]
Vector = dict[tuple[str, ...], float]


def ngrams(words: Words, size: int) -> list[tuple[str, ...]]:
    return list(zip(*(words[start:] for start in range(size)), strict=False))


class Cider:
    def __init__(self, references: Sequence[Sequence[Words]]) -> None:
        """`references[video]` are that video's tokenised references. Together they weigh the n-grams."""
        self._log_videos = math.log(len(references))
        self._videos_with: Counter[tuple[str, ...]] = Counter()
        for texts in references:
            self._videos_with.update({gram for words in texts for size in ORDERS for gram in ngrams(words, size)})
        self._references = [[(self._vectors(words), len(words)) for words in texts] for texts in references]

    def score(self, video: int, words: Words) -> float:
        """Return a caption's CIDEr, from 0 to 1000, on the ×100 scale that papers report."""
        vectors, total = self._vectors(words), 0.0
        for reference, length in self._references[video]:
            # pycocoevalcap measures length in bigrams.
            difference = max(len(words) - 1, 0) - max(length - 1, 0)
            similarity = sum(_clipped_cosine(*pair) for pair in zip(vectors, reference, strict=True))
            total += similarity * math.exp(-(difference**2) / (2 * LENGTH_SIGMA**2))
        return 1000 * total / len(ORDERS) / len(self._references[video])

    def _vectors(self, words: Words) -> list[tuple[Vector, float]]:
        vectors = [
            {
                gram: count * (self._log_videos - math.log(max(1, self._videos_with[gram])))
                for gram, count in Counter(ngrams(words, size)).items()
            }
            for size in ORDERS
        ]
        return [(vector, math.hypot(*vector.values())) for vector in vectors]


def _clipped_cosine(ours: tuple[Vector, float], theirs: tuple[Vector, float]) -> float:
    (mine, my_norm), (other, other_norm) = ours, theirs
    shared = sum(min(weight, other[gram]) * other[gram] for gram, weight in mine.items() if gram in other)
    return shared / (my_norm * other_norm) if shared else 0.0
