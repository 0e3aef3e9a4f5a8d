"""A video's sound and its subtitle track. Times are on a player's clock, which starts with the earliest track."""

import math
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from videoprose.common.telemetry import CUES_TO_JUDGE, is_telemetry
from videoprose.extract.container import Damage, open_video
from videoprose.extract.video import SAMPLE_RATE, Cue, Samples

SEEK_MARGIN_SECONDS = 10
DRIFT_SAMPLES = SAMPLE_RATE // 10  # a smaller gap between frames is rounding in their times


def read_sound(path: Path, start: float, end: float) -> Samples:
    """Mono, from the default track, with silence where it has gaps. Empty if there is none."""
    with open_video(path) as (container, _):
        if (stream := _default(container.streams.audio)) is None:
            return np.empty(0, np.int16)
        samples, at, filled, shape = np.zeros(round((end - start) * SAMPLE_RATE), np.int16), None, 0, None
        for time, packet in _timed_packets(container, stream, start, end):
            frames: list[Any] = Damage().decode(stream, packet)
            for frame in frames:
                if shape != (shape := (frame.format.name, frame.layout.name, frame.sample_rate)):
                    resampler = av.AudioResampler("s16", "mono", SAMPLE_RATE)
                due = round((time - start) * SAMPLE_RATE)
                at = due if at is None or abs(due - at) > DRIFT_SAMPLES + frame.samples else at
                frame.pts = None
                for part in (each.to_ndarray()[0] for each in resampler.resample(frame)):
                    inside = part[max(0, -at) : max(0, len(samples) - at)]
                    samples[max(0, at) : max(0, at) + len(inside)] = inside
                    at += len(part)
                    filled = max(filled, at)
        return samples[:filled]


def read_subtitles(path: Path, start: float, end: float) -> tuple[list[Cue], str | None] | None:
    """The cues that start between these times, and their language. None if there is no full track of words."""
    with open_video(path) as (container, _):
        tracks = [
            each for each in container.streams.subtitles if each.codec_context and each.codec_context.codec.text_sub
        ]
        full = [each for each in tracks if not each.disposition & Disposition.forced]
        if (stream := _default([each for each in full if not _holds_telemetry(path, each.index)])) is None:
            return None
        return list(_cues(container, stream, start, end)), None if stream.language == "und" else stream.language


def _holds_telemetry(path: Path, track: int) -> bool:
    """By the track's opening, so that every part of a long video comes to the same."""
    with open_video(path) as (container, _):
        opening = islice(_cues(container, container.streams[track], 0, math.inf), CUES_TO_JUDGE)
        return is_telemetry([text for text, _, _ in opening])


def _cues(container: InputContainer, stream: Any, start: float, end: float) -> Iterator[Cue]:
    for time, packet in _timed_packets(container, stream, start, end):
        lines = (each.dialogue.decode(errors="replace") for each in packet.decode())
        if (text := " ".join(" ".join(lines).split())) and time >= start:
            yield text, round(time, 3), round(time + float((packet.duration or 0) * stream.time_base), 3)


def _default(streams: Any) -> Any:
    readable = (stream for stream in streams if stream.codec_context is not None)
    return max(readable, key=lambda stream: bool(stream.disposition & Disposition.default), default=None)


def _timed_packets(container: InputContainer, stream: Any, start: float, end: float) -> Iterator[tuple[float, Any]]:
    """From somewhat before `start`, until `end`."""
    origin = container.start_time or 0
    if start > SEEK_MARGIN_SECONDS:
        container.seek(origin + round((start - SEEK_MARGIN_SECONDS) * av.time_base))
    time = 0.0
    for packet in Damage().packets(container, stream):
        time = time if packet.pts is None else float(packet.pts * stream.time_base) - origin / av.time_base
        if time >= end:
            return
        yield time, packet
