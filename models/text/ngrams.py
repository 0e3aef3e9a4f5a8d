"""The runs of four words that people wrote. A sentence made of others is often broken: "is riding a lake"."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce

import torch
from torch import Tensor

from videoprose.models.text.vocabulary import END, STOP

SIZE = 4  # three let "is playing a car" through, and five leave little but the training captions
MOST_KEPT = 500_000  # 4 MB


def commonest(captions: Iterable[Sequence[int]]) -> Tensor:
    counts = Counter(code for words in captions for code in _codes(words))
    return torch.tensor([code for code, _ in counts.most_common(MOST_KEPT)], dtype=torch.long)


def count_unseen(sentence: Sequence[int], seen: Tensor) -> int:
    """Count a sentence's n-grams that aren't in the sorted `seen`, or return 0 if that is empty.

    `sentence` ends with its STOP or END.
    """
    if not len(seen):
        return 0
    codes = seen.new_tensor(list(_codes(sentence)))
    return int((seen[torch.searchsorted(seen, codes).clamp(max=len(seen) - 1)] != codes).sum())


def _codes(words: Sequence[int]) -> Iterator[int]:
    """Yield a hash of each n-gram. A sentence's start and end count as words, and no n-gram spans two sentences."""
    sentence = [STOP] * (SIZE - 2)
    for word in words:
        sentence.append(STOP if word == END else word)
        if len(sentence) >= SIZE:
            yield reduce(lambda code, number: (code * 1_000_003 + number) % (2**61 - 1), sentence[-SIZE:])
        if sentence[-1] == STOP:
            sentence = [STOP] * (SIZE - 2)
