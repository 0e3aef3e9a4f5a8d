"""A video's sentences as one paragraph, in their order and in their own words.

Two sentences that are worded alike may show two people, or one long event. So nothing here writes "he", or counts.
"""

import re
from collections.abc import Sequence

from videoprose.common.spans import Cue
from videoprose.models.text.prose import wording

PAUSE_SECONDS = 1.5
# Any other first word may be a name, which keeps its capital, or may order the sentence already.
_COMMON_OPENING = re.compile(
    r"(?:An?|The|Two|Three|Four|Five|Some|Several|Many|Someone|People|Hands|Men|Women|Children|He|She|They|It|There) "
)


def built_paragraph(sentences: Sequence[Cue]) -> str:
    """Join English sentences. A link before every one would read as a drill, so every second one gets it."""
    parts: list[str] = []
    previous_end = 0.0
    for place, (text, start, end) in enumerate(without_repeats(sentences)):
        if place % 2 and _COMMON_OPENING.match(text):
            link = "Later," if start > previous_end + PAUSE_SECONDS else "Then"
            text = f"{link} {in_mid_sentence(text)}"
        if parts and parts[-1][-1:].isalnum():  # a correction that was typed without a full stop
            parts[-1] += "."
        parts.append(text)
        previous_end = end
    return " ".join(parts)


def plain_paragraph(sentences: Sequence[Cue]) -> str:
    """Join sentences in any language."""
    return " ".join(text for text, _, _ in without_repeats(sentences))


def without_repeats(sentences: Sequence[Cue]) -> list[Cue]:
    """Merge each run of sentences that say the same into one. A sentence that comes back after another stays."""
    merged: list[Cue] = []
    for text, start, end in sentences:
        if merged and wording(text) == wording(merged[-1][0]):
            merged[-1] = merged[-1][0], merged[-1][1], end
        else:
            merged.append((text, start, end))
    return merged


def in_mid_sentence(sentence: str) -> str:
    """Return the sentence without its capital, unless its first word may be a name."""
    return sentence[0].lower() + sentence[1:] if _COMMON_OPENING.match(sentence) else sentence


def player_time(seconds: float, digits: int = 0) -> str:
    """Write a time as a player does: 0:06, or 1:02:06, or with one digit 0:06.4."""
    minutes, rest = divmod(round(seconds, digits), 60)
    hours, minutes = divmod(int(minutes), 60)
    written = f"{rest:.{digits}f}".zfill(digits + 3 if digits else 2)
    return f"{hours}:{minutes:02d}:{written}" if hours else f"{minutes}:{written}"
