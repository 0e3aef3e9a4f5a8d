"""A video's sound, as one channel. Times are on a player's clock."""

from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from videoprose.common.errors import VideoError
from videoprose.extract.container import Damage, open_video
from videoprose.extract.tracks import by_preference, language_of, timed_packets
from videoprose.extract.video import SAMPLE_RATE, Samples

DRIFT_SAMPLES = SAMPLE_RATE // 10  # a smaller gap between frames is rounding in their times
NARRATION = Disposition.comment | Disposition.visual_impaired | Disposition.dub


def read_sound(path: Path, start: float, end: float, track: int = 0, seekable: bool = True) -> Samples | None:
    """Of one of the tracks that may hold the microphone, with silence where it has gaps. None past the last."""
    with open_video(path) as (container, _):
        if (stream := next(iter(_microphones(container)[track:]), None)) is None:
            return None
        samples, at, filled, shape = np.zeros((round((end - start) * SAMPLE_RATE), 2), np.int16), None, 0, None
        for time, packet in timed_packets(container, stream, start, end, seekable):
            frames: list[Any] = Damage().decode(stream, packet)
            for frame in frames:
                if shape != (shape := (frame.format.name, frame.layout.name, frame.sample_rate)):
                    channels = min(2, frame.layout.nb_channels)  # made into two, one would lose 3 dB
                    resampler = av.AudioResampler("s16", ("mono", "stereo")[channels - 1], SAMPLE_RATE)
                due = round((time - start) * SAMPLE_RATE)
                at = due if at is None or abs(due - at) > DRIFT_SAMPLES + frame.samples else at
                frame.pts = None
                for part in (each.to_ndarray().reshape(-1, channels) for each in resampler.resample(frame)):
                    inside = part[max(0, -at) : max(0, len(samples) - at)]
                    samples[max(0, at) : max(0, at) + len(inside)] = inside
                    at += len(part)
                    filled = max(filled, at)
        return _mono(samples[:filled])


def _microphones(container: InputContainer) -> list[Any]:
    """The default track, and then those that are neither a translation of it nor talk about it."""
    tracks = by_preference(container.streams.audio)
    if container.streams.audio and not tracks:
        raise VideoError("uses a codec that FFmpeg can't decode; convert it to AAC")
    others = (each for each in tracks[1:] if not each.disposition & NARRATION)
    return tracks[:1] + [each for each in others if len({language_of(each), language_of(tracks[0])} - {None}) < 2]


def _mono(stereo: Samples) -> Samples:
    """A miswired microphone has its channels out of phase, and their sum is silence. So each second is checked."""
    mono = np.empty(len(stereo), np.int16)
    for first in range(0, len(stereo), SAMPLE_RATE):
        left, right = stereo[first : first + SAMPLE_RATE].T.astype(np.float32)
        is_inverted = left @ right < -0.25 * (left @ left + right @ right)
        mono[first : first + SAMPLE_RATE] = (left - right if is_inverted else left + right) // 2
    return mono
