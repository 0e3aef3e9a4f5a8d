"""How much one video's caption repeats itself. Both measures count n-grams inside sentences, over letters only."""

from collections.abc import Sequence

from videoprose.eval.cider import ngrams
from videoprose.eval.protocols import sentences_in


def _pooled(texts: Sequence[str], size: int) -> list[tuple[str, ...]]:
    return [gram for text in texts for words in sentences_in(text) for gram in ngrams(words, size)]


def repetition(texts: Sequence[str], size: int = 4) -> float:
    """R@4: the share of 4-grams that repeat an earlier one."""
    grams = _pooled(texts, size)
    return 1 - len(set(grams)) / len(grams) if grams else 0.0


def diversity(texts: Sequence[str], size: int) -> float:
    """Div-n: distinct n-grams per word."""
    return len(set(_pooled(texts, size))) / max(len(_pooled(texts, 1)), 1)
