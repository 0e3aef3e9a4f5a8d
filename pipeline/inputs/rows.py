"""What the reader of any format gives: rows, before any cleaning."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple


class Event(NamedTuple):
    start: float  # seconds
    end: float
    sentence: str


class TimedTable(NamedTuple):
    """Where events' times were typed. What they mean may take the videos to tell: see `timing.py`."""

    source: str  # the file, for messages
    has_time_cells: bool  # a workbook's own, in which 1:05 has become an hour and five minutes


class Row(NamedTuple):
    video: Any
    caption: Any
    split: Any = None
    line: int | None = None
    provenance: Any = None
    events: tuple[Event, ...] = ()  # the caption's sentences in time order, where they have times
    other_name: str | None = None  # what a second column calls the video
    language: str | None = None
    timed_by: TimedTable | None = None


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def ends_a_sentence(text: str) -> bool:
    return bool(re.search(r"[.!?。！？।؟][\"')]*$", text))


def timed_row(video: Any, sentences: Sequence[str], spans: Sequence[Any] | None) -> Row:
    """Build one paragraph's row, in time order if every sentence has its start and end."""
    if not spans or not all(spans):
        return Row(video, " ".join(filter(None, map(_with_full_stop, sentences))))
    events = []
    for span, sentence in zip(spans, map(_with_full_stop, sentences), strict=True):
        times = sorted(map(float, span))  # a few events run backwards
        if not all(map(math.isfinite, times)):
            raise ValueError(f"the times of {video!r} are {span}")
        if sentence:
            events.append(Event(times[0], times[-1], sentence))
    events.sort(key=lambda event: event.start)
    return Row(video, " ".join(event.sentence for event in events), events=tuple(events))


def _with_full_stop(sentence: str) -> str:
    """Recipes and many captions have none, without which their sentences would run together."""
    text = str.strip(sentence)
    return text if not text or ends_a_sentence(text) else f"{text}."
