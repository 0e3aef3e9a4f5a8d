"""A parsed sentence of a training caption."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

# "t-shirt", "man's" and "2.5" are one word each. Other punctuation is not modelled.
WORD = re.compile(r"\d+(?:[.,:]\d+)+|\w+(?:['-]\w+)*")


@dataclass(frozen=True, slots=True)
class ParsedSentence:
    """Words as they were written. A part of the triplet is empty where the sentence has none."""

    words: tuple[str, ...]
    subject: tuple[str, ...] = ()
    verb: tuple[str, ...] = ()
    object: tuple[str, ...] = ()

    @property
    def triplet(self) -> tuple[str, ...]:
        return self.subject + self.verb + self.object

    def to_json(self) -> dict[str, Any]:
        parts = (self.subject, self.verb, self.object)
        return {"text": " ".join(self.words), "triplet": [" ".join(part) for part in parts]}

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        return cls(*(tuple(text.split()) for text in (record["text"], *record["triplet"])))


Paragraph = list[ParsedSentence]


class Length(NamedTuple):
    """Of a paragraph."""

    sentences: float
    words: float
