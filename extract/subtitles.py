"""A video's subtitle track, where it can stand for what is said. Times are on a player's clock."""

import math
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from av.container import InputContainer
from av.stream import Disposition

from videoprose.common.spans import Cue
from videoprose.common.telemetry import CUES_TO_JUDGE, is_telemetry
from videoprose.extract.container import open_video
from videoprose.extract.tracks import by_preference, language_of, timed_packets

ROLLING_SECONDS = 0.1  # a line that is shown again within this has stayed up
_PARTIAL = re.compile(r"(?<!non-)(?<!not )\b(forced|signs|commentary)\b", re.I)  # in a track's title


def read_subtitles(path: Path, start: float, end: float) -> tuple[list[Cue], str | None] | None:
    """Return the cues that start between two times, and their language. None if no track has all that is said."""
    with open_video(path) as (container, _):
        tracks = [each for each in by_preference(container.streams.subtitles) if _is_full(path, each)]
        spoken = next(map(language_of, by_preference(container.streams.audio)), None)
        if spoken:
            tracks = [each for language in (spoken, None) for each in tracks if language_of(each) == language]
        elif container.streams.audio and len(set(map(language_of, tracks))) > 1:
            return None  # all but one are translations, and nothing says which
        if not tracks:
            return None
        return list(_cues(container, tracks[0], start, end)), tracks[0].language if language_of(tracks[0]) else None


def _is_full(path: Path, track: Any) -> bool:
    """Say whether a track is a full text of the speech, and neither forced subtitles nor telemetry.

    Telemetry is judged by the track's opening, so that every part of a long video comes to the same.
    """
    title = " ".join(track.metadata.get(key, "") for key in ("title", "name", "handler_name"))
    if not track.codec_context.codec.text_sub or track.disposition & Disposition.forced or _PARTIAL.search(title):
        return False
    with open_video(path) as (container, _):
        opening = islice(_cues(container, container.streams[track.index], 0, math.inf), CUES_TO_JUDGE)
        return not is_telemetry([text for text, _, _ in opening])


def _cues(container: InputContainer, stream: Any, start: float, end: float) -> Iterator[Cue]:
    """Yield a track's cues. A line that rolling subtitles show again, above the next, counts once."""
    shown: list[str] = []
    until = -math.inf
    for time, packet in timed_packets(container, stream, start, end):
        texts = (each.dialogue.decode(errors="replace") for each in packet.decode())
        lines = [" ".join(line.split()) for text in texts for line in text.splitlines() if line.strip()]
        if not lines:
            continue
        kept = 0  # how many of its lines have stayed up
        if time - until <= ROLLING_SECONDS:
            kept = max((count for count in range(1, len(lines) + 1) if shown[-count:] == lines[:count]), default=0)
        shown, until = lines, time + float((packet.duration or 0) * stream.time_base)
        if lines[kept:] and time >= start:
            yield " ".join(lines[kept:]), round(time, 3), round(until, 3)
