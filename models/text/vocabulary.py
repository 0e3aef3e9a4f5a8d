"""Words to numbers, and numbers back to prose."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Self

from videoprose.models.text.sentence import Paragraph, ParsedSentence

# STOP stands between two sentences; the last one is closed by END.
SPECIAL = ("<pad>", "<start>", "<end>", "<unknown>", "<stop>")
PAD, START, END, UNKNOWN, STOP = range(len(SPECIAL))


class Vocabulary:
    """Letter case plays no part in look-up. Each word is written back in its usual spelling, such as "TV"."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self.tokens = [*SPECIAL, *words]
        self._numbers = {token.lower(): number for number, token in enumerate(self.tokens)}

    @classmethod
    def build(cls, sentences: Iterable[ParsedSentence], min_count: int | None) -> Self:
        spellings: Counter[str] = Counter()
        for sentence in sentences:
            # A capital that opens a sentence says nothing about the word.
            spellings.update([sentence.words[0].lower(), *sentence.words[1:]])
        counts: Counter[str] = Counter()
        usual: dict[str, str] = {}
        for spelling, count in sorted(spellings.items(), key=lambda item: (-item[1], item[0].swapcase())):
            counts[spelling.lower()] += count
            usual.setdefault(spelling.lower(), spelling)
        least = min_count or _usual_min_count(counts)
        kept = sorted((word for word in counts if counts[word] >= least), key=lambda word: (-counts[word], word))
        return cls([usual[word] for word in kept])

    def __len__(self) -> int:
        return len(self.tokens)

    def known(self, words: Iterable[str]) -> list[int]:
        return [number for number in self.numbers(words) if number != UNKNOWN]

    def numbers(self, words: Iterable[str]) -> list[int]:
        return [self._numbers.get(word.lower(), UNKNOWN) for word in words]

    def encode(self, paragraph: Paragraph) -> list[int]:
        numbers = [number for sentence in paragraph for number in (*self.numbers(sentence.words), STOP)]
        return [*numbers[:-1], END]

    def decode(self, numbers: Iterable[int]) -> list[str]:
        """Sentences, each with a capital and a full stop."""
        runs = groupby(numbers, key=lambda number: number >= len(SPECIAL))
        texts = [" ".join(self.tokens[number] for number in run) for is_words, run in runs if is_words]
        return [f"{text[0].upper()}{text[1:]}." for text in texts]


def _usual_min_count(counts: Counter[str]) -> int:
    """Choose how often a word must occur to be kept, so that a small dataset still keeps 90% of its text."""
    text = counts.total()
    return next(least for least in (4, 3, 2, 1) if sum(n for n in counts.values() if n >= least) >= 0.9 * text)
