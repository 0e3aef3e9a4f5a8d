"""What a chatty model says about each event, made into a paragraph."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher

from videoprose.models.insight import Stretch

REPEAT_LIKENESS = 0.8

# A full stop ends a sentence unless it follows an initial or a title, or a small letter comes next.
_END = re.compile(r"(?<!\b[A-Z])(?<!\bMr)(?<!\bMrs)(?<!\bMs)(?<!\bDr)(?<!\bSt)([.!?][\"”')]*)\s+(?![a-z\s]|$)|(。)")
_PREAMBLE = re.compile(
    r"^(?:in (?:the|this) (?:video|image|picture|scene)s?,? (?:we can see |i can see )?"
    r"|(?:the|this) (?:video|image|picture|scene)s? (?:shows?|depicts?|features?|captures?) )",
    re.IGNORECASE,
)


def first_sentence(text: str) -> tuple[str, str]:
    """It, without a preamble such as "The image shows" and with a capital and a stop; and what follows it."""
    text, rest = " ".join(text.split()), ""
    if end := _END.search(text):
        text, rest = text[: end.end()].rstrip(), text[end.end() :]
    text = _PREAMBLE.sub("", text).rstrip(",;: ")
    if not any(map(str.isalpha, text)):
        return "", rest
    return text[0].upper() + text[1:] + ("" if re.search(r"[.!?。][\"”')]*$", text) else "."), rest


def without_repeats(events: Iterable[tuple[str, Stretch]]) -> list[tuple[str, Stretch]]:
    """A sentence much like an earlier one is dropped. If that is the one just before, it lasts longer instead."""
    kept: list[tuple[str, Stretch]] = []
    for sentence, (start, end) in events:
        alike = [_likeness(sentence, earlier) >= REPEAT_LIKENESS for earlier, _ in kept]
        if sentence and not any(alike):
            kept.append((sentence, (start, end)))
        elif alike and alike[-1] and kept[-1][1][1] == start:
            kept[-1] = kept[-1][0], (kept[-1][1][0], end)
    return kept


def _likeness(first: str, second: str) -> float:
    ours, theirs = (re.findall(r"\w+", text.lower()) for text in (first, second))
    return SequenceMatcher(None, ours, theirs).ratio()
