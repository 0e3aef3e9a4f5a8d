"""A protocol is the way text becomes words before it is scored. Scores under two protocols can't be compared."""

import re
import unicodedata
from collections.abc import Callable, Sequence

_LETTERS = re.compile(r"[^\W\d_]+")


def letters_only(text: str) -> list[str]:
    return _LETTERS.findall(unicodedata.normalize("NFC", text).lower())


def _paragraph(texts: Sequence[str]) -> list[list[str]]:
    return [letters_only(text) for text in texts]


def _coco(texts: Sequence[str]) -> list[list[str]]:
    from videoprose.eval.java import ptb_tokenize

    return ptb_tokenize([unicodedata.normalize("NFC", text) for text in texts])


PROTOCOLS: dict[str, Callable[[Sequence[str]], list[list[str]]]] = {"paragraph": _paragraph, "coco": _coco}
