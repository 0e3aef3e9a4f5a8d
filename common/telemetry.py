"""Drones and dashboard cameras write their readings, their position among them, where subtitles would be."""

import re
from collections.abc import Sequence

CUES_TO_JUDGE = 50
FEWEST_NUMBERS = 3
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_WORD = re.compile(r"[^\W\d_]{3,}|[^\x00-\u2e7f]")  # in scripts without spaces, a character
_POSITION = re.compile(r"\$G[A-Z]{4},|\b(?:gps|home|lat|lon)[a-z]*\W{1,4}\d+\.\d{3}|\d\.\d{4,}\D{1,12}\d+\.\d{4}", re.I)


def is_telemetry(cues: Sequence[str]) -> bool:
    """Whether most of a track's first cues give a position, or are more numbers than words."""
    sample = cues[:CUES_TO_JUDGE]
    return 2 * sum(map(_is_reading, sample)) > len(sample)


def _is_reading(cue: str) -> bool:
    numbers = len(_NUMBER.findall(cue))
    return bool(_POSITION.search(cue)) or (numbers >= FEWEST_NUMBERS and 3 * numbers >= 2 * len(_WORD.findall(cue)))
