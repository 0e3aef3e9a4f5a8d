"""BLEU and METEOR are no means over videos: they pool counts. With these, any sample of the videos can be scored."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.float64]

# METEOR 1.5's parameters for English, and its weights of exact, stem, synonym and paraphrase matches.
ALPHA, BETA, GAMMA, DELTA = 0.85, 0.2, 0.6, 0.75
MATCH_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])


def bleu_counts(cooked: Mapping[str, Any]) -> list[int]:
    """Return BLEU's counts for a video, from its lengths and n-gram counts as pycocoevalcap keeps them."""
    nearest = min(cooked["reflen"], key=lambda length: (abs(length - cooked["testlen"]), length))
    return [cooked["testlen"], nearest, *cooked["correct"], *cooked["guess"]]


def bleu(counts: Counts, order: int = 4) -> float:
    length, reference, *ngrams = counts.tolist()  # plain floats, since a bootstrap calls this thousands of times
    precisions = [correct / max(guessed, 1) for correct, guessed in zip(ngrams[:4], ngrams[4:], strict=True)]
    brevity = math.exp(min(0, 1 - reference / max(length, 1)))
    return float(100 * math.prod(precisions[:order]) ** (1 / order) * brevity)


def meteor_counts(statistics: str) -> Counts:
    """Parse METEOR's line of statistics for a text. A text that matches whole, in one chunk, is not fragmented."""
    counts = np.array(statistics.split(), float)
    if counts[20] == 1 and (counts[21:] == counts[:2]).all():
        counts[20] = 0
    return counts


def meteor(counts: Counts) -> float:
    """Compute METEOR from summed counts, which come in pairs: the prediction's and the reference's."""
    words, function_words, matches, (chunks,), matched = np.split(counts, [2, 4, 20, 21])
    content_matches, function_matches = (MATCH_WEIGHTS @ matches.reshape(4, 4)).reshape(2, 2)
    if not matched.all():
        return 0.0
    weighted = DELTA * content_matches + (1 - DELTA) * function_matches
    precision, recall = weighted / (DELTA * (words - function_words) + (1 - DELTA) * function_words)
    mean = precision * recall / (ALPHA * precision + (1 - ALPHA) * recall)
    return float(100 * mean * (1 - GAMMA * (chunks / matched.mean()) ** BETA))


# By metric: which counts it takes, and its score from their sum.
POOLED: dict[str, tuple[str, Callable[[Counts], float]]] = {
    **{f"BLEU-{order}": ("BLEU", partial(bleu, order=order)) for order in range(1, 5)},
    "METEOR": ("METEOR", meteor),
}
