"""The types of a sentence's fields. Whatever a person types, in a cell or after `--where`, is parsed by one of them.

A value that its type doesn't know raises ValueError. It is never taken for a yes.
"""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

Value = float | str

YES, NO, UNSURE, REJECTED = "yes", "no", "unsure", "rejected"

_DECIMAL = r"-?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?"
_NUMBER = re.compile(rf"({_DECIMAL})\s*(%?)", re.I)
_CLOCK = re.compile(rf"(?:(?:(\d+):)?(\d+):)?({_DECIMAL}) ?(?:s|sec)?", re.I)


def normalized(text: str) -> str:
    """Return the text without the differences that nobody means: letter case, spacing and a closing mark."""
    words = " ".join(text.replace("\N{VARIATION SELECTOR-16}", "").split())
    return words.casefold().rstrip("?.!") or words


class FieldType(ABC):
    @abstractmethod
    def parse(self, text: str) -> Value:
        """Return the value that this text stands for, or raise ValueError with what was expected."""


class Text(FieldType):
    def parse(self, text: str) -> str:
        return text.strip()


class OneOf(FieldType):
    """One of a few values, each of which may have other spellings."""

    def __init__(self, spellings: Mapping[str, Sequence[str]]) -> None:
        self.values = tuple(spellings)
        self._by_spelling = {
            normalized(spelling): value for value, others in spellings.items() for spelling in (value, *others)
        }

    def parse(self, text: str) -> str:
        if normalized(text) not in self._by_spelling:
            raise ValueError(f"{text.strip()!r:.60} is not {', '.join(self.values[:-1])} or {self.values[-1]}")
        return self._by_spelling[normalized(text)]


class Number(FieldType):
    """With a decimal point or comma, or as a percentage."""

    def __init__(self, lowest: float = -math.inf, highest: float = math.inf) -> None:
        self._lowest, self._highest = lowest, highest

    def parse(self, text: str) -> float:
        found = _NUMBER.fullmatch(text.strip())
        if not found:
            raise ValueError(f"{text.strip()!r:.60} is not a number")
        number = float(found[1].replace(",", "."))
        if found[2]:
            number = round(number / 100, 12)
        if not (self._lowest <= number <= self._highest and math.isfinite(number)):
            raise ValueError(f"{text.strip()!r:.60} is not between {self._lowest:g} and {self._highest:g}")
        return number


class Count(FieldType):
    """A whole number, or unsure."""

    def parse(self, text: str) -> Value:
        if normalized(text) in (UNSURE, *_UNSURE):
            return UNSURE
        number = Number(lowest=0).parse(text)
        if not number.is_integer():
            raise ValueError(f"{text.strip()!r:.60} is not a whole number")
        return int(number)


class Seconds(Number):
    """Such as 65.5, 4s or 1:05.5."""

    def parse(self, text: str) -> float:
        return parse_seconds(text.strip())


def parse_seconds(cell: object) -> float:
    found = _CLOCK.fullmatch(str(cell))
    if found:
        hours, minutes, seconds = (float(part.replace(",", ".")) for part in found.groups("0"))
        total = 3600 * hours + 60 * minutes + seconds
        if math.isfinite(total):
            return total
    raise ValueError(f"{cell!r:.40} is not a time")


# A spreadsheet saves TRUE and FALSE in its own language.
_YES = (
    *("y", "x", "1", "true", "ja", "oui", "sí", "si", "sim", "да", "是", "✓", "✔", "✅", "☑"),
    *("wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar", "истина"),
)
_NO = ("n", "0", "false", "nein", "non", "nee", "não", "нет", "否", "☐", "falsch", "faux", "falso", "onwaar", "ложь")
_UNSURE = ("?", "maybe", "not sure", "unknown")

TEXT, NUMBER, COUNT, SECONDS = Text(), Number(), Count(), Seconds()
SHARE = Number(0, 1)
YES_OR_NO = OneOf({YES: _YES, NO: _NO, UNSURE: _UNSURE})
# Of the column `checked`. "No" says that nobody has looked yet; "rejected" that somebody has, and wants the row out.
REVIEW = OneOf(
    {
        YES: (*_YES, "ok", "checked", "confirmed", "approved", "correct"),
        NO: (*_NO, "", "-", "?", "unchecked", "not checked", "not yet", "todo"),
        REJECTED: ("reject", "wrong", "incorrect", "bad", "❌", "👎"),
    }
)
