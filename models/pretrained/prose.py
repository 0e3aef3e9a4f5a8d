"""What a chatty model says about each event, made into a paragraph."""

import re
from collections.abc import Iterable

from videoprose.models.insight import Stretch

_SMALL_WORDS = frozenset(re.findall(r"\w+", "a an the is are and of in on at with to his her their its some while"))
# "Sure!", "Caption:", a list's marker, "The image shows".
_PREAMBLE = re.compile(
    r"^(?:\s+|(?:sure|certainly|of course)[!,.]|(?:here is [^.:\n]*|caption|description|answer):|\d+[.)]\s|[-#]+\s"
    r"|in (?:the|this) (?:video|image|picture|scene)s?(?:,| (?=an? |we ))|(?:we|i) can see "
    r"|(?:the|this) (?:video|image|picture|scene)s? (?:shows?|depicts?|features?|captures?) )+",
    re.IGNORECASE,
)
# A full stop ends a sentence unless it follows an initial or a title, or a small letter comes next.
_END = re.compile(r"(?<!\b[A-Z])(?<!\b[MD]r)(?<!\bMrs)(?<!\bMs)(?<!\bSt)[.!?][\"”')]*\s+(?=[^a-z\s])|。|\n\s*(?=\S)")


def first_sentence(text: str) -> tuple[str, str]:
    """It, without a preamble and with a capital and a stop; and what follows it."""
    text, rest = _PREAMBLE.sub("", text.replace("**", "")), ""
    if end := _END.search(text):
        text, rest = text[: end.end()], text[end.end() :]
    text = " ".join(text.split()).rstrip(",;: ")
    if not any(map(str.isalpha, text)):
        return "", rest
    return text[0].upper() + text[1:] + ("" if re.search(r"[.!?。][\"”')]*$", text) else "."), rest


def without_repeats(events: Iterable[tuple[str, Stretch]]) -> list[tuple[str, Stretch]]:
    """A sentence that adds no word to an earlier one is dropped. If that is the one just before, it lasts longer."""
    kept: list[tuple[str, Stretch]] = []
    for sentence, (start, end) in events:
        covered = [_content(sentence) <= _content(earlier) for earlier, _ in kept]
        if sentence and not any(covered):
            kept.append((sentence, (start, end)))
        elif sentence and covered[-1] and kept[-1][1][1] == start:
            kept[-1] = kept[-1][0], (kept[-1][1][0], end)
    return kept


def _content(sentence: str) -> set[str]:
    return set(re.findall(r"\w+", sentence.lower())) - _SMALL_WORDS
