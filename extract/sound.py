"""Reading a video's sound: as it was recorded, or as one channel for speech. Times are on a player's clock."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from numpy.typing import NDArray

from videoprose.common.errors import VideoError
from videoprose.extract.container import Damage, open_video
from videoprose.extract.tracks import by_preference, language_of, timed_packets
from videoprose.extract.video import SAMPLE_RATE, Samples

TimedSound = tuple[float, av.AudioFrame]
Block = tuple[int, NDArray[Any]]  # the number of its first sample, and its samples [count, channels]

LEAST_GAP_SECONDS = 0.015  # a smaller one is rounding in the frames' times
FRAMES_THAT_SHOW_A_GAP = 6  # fewer frames that are early or late are jitter
WARM_UP_SECONDS = 1  # decoded before the start, since a frame of compressed sound depends on those before it
NARRATION = Disposition.comment | Disposition.visual_impaired | Disposition.dub
# By number of channels, as AAC has them. A player assumes the same of a file that doesn't name its channels.
LAYOUTS = {1: "mono", 2: "stereo", 3: "3.0", 4: "4.0", 5: "5.0", 6: "5.1", 7: "6.1", 8: "7.1"}


class Sound:
    """Sound that is read from its start, a few samples at a time. Its gaps, and all after its end, are silence."""

    def __init__(self, rate: int, channels: int, blocks: Iterable[Block]) -> None:
        self.rate, self.channels, self.layout = rate, channels, LAYOUTS[channels]
        self._blocks = iter(blocks)
        self._block = next(self._blocks, None)
        self._position = 0

    def read(self, count: int) -> NDArray[np.float32]:
        """Return the next samples [count, channels], from -1 to 1."""
        samples = np.zeros((count, self.channels), np.float32)
        while self._block is not None:
            first, block = self._block
            _paste(block, samples, first - self._position)
            if first + len(block) > self._position + count:
                break
            self._block = next(self._blocks, None)
        self._position += count
        return samples


@contextmanager
def open_sound(path: Path, start: float, end: float, seekable: bool = True) -> Iterator[Sound | None]:
    """Open the default track between two times, at its own rate and with its own channels. None if it has none."""
    with open_video(path) as (container, _):
        streams = _microphones(container)
        if not streams:
            yield None
            return
        frames = _decode(container, streams[0], start, end, seekable)
        # A broadcast may change from stereo to surround, so the header can be wrong about this part.
        inside = (timed for timed in frames if timed[0] + timed[1].samples / timed[1].sample_rate > start)
        first = list(islice(inside, 1))
        described: Any = first[0][1] if first else streams[0].codec_context
        rate, channels = described.sample_rate, min(described.layout.nb_channels, max(LAYOUTS))
        if not (rate and channels):
            raise VideoError("has a sound track that can't be decoded; convert it to AAC")
        yield Sound(rate, channels, _place(chain(first, inside), start, rate, "flt", channels))


def read_sound(path: Path, start: float, end: float, track: int = 0, seekable: bool = True) -> Samples | None:
    """Return one channel at `SAMPLE_RATE`, with silence in its gaps.

    `track` counts the tracks that may hold the microphone. Past the last of them the result is None.
    """
    with open_video(path) as (container, _):
        streams = _microphones(container)
        if track >= len(streams):
            return None
        stereo = np.zeros((round((end - start) * SAMPLE_RATE), 2), np.int16)
        filled = 0
        frames = _decode(container, streams[track], start, end, seekable)
        for first, block in _place(frames, start, SAMPLE_RATE, "s16", channels=None):
            _paste(block, stereo, first)
            filled = max(filled, first + len(block))
        return _mono(stereo[:filled])


def _decode(container: InputContainer, stream: Any, start: float, end: float, seekable: bool) -> Iterator[TimedSound]:
    """Yield the track's frames, each with the time that the file gives it."""
    for time, packet in timed_packets(container, stream, start, end, seekable):
        if time + float((packet.duration or 0) * stream.time_base) < start - WARM_UP_SECONDS and packet.duration:
            continue
        frames: list[Any] = Damage().decode(stream, packet)
        if frames and frames[0].pts is not None and packet.pts is not None:
            time += float((frames[0].pts - packet.pts) * stream.time_base)  # the decoder drops the encoder's lead-in
        for frame in frames:
            yield time, frame
            time += frame.samples / frame.sample_rate


def _without_jitter(frames: Iterable[TimedSound]) -> Iterator[tuple[float | None, av.AudioFrame]]:
    """Yield each frame with its time if it starts the sound or follows a gap, and with None if it follows on."""
    remaining = iter(frames)
    window = deque(islice(remaining, FRAMES_THAT_SHOW_A_GAP))
    expected = None
    while window:
        time, frame = window[0]
        if expected is None or _is_displaced(window, expected):
            expected = time
            yield time, frame
        else:
            yield None, frame
        expected += frame.samples / frame.sample_rate
        window.popleft()
        window.extend(islice(remaining, 1))


def _is_displaced(frames: Iterable[TimedSound], expected: float) -> bool:
    """Say whether these frames are all late, or all early, if the first was expected at this time."""
    delays = []
    for time, frame in frames:
        delays.append(time - expected)
        expected += frame.samples / frame.sample_rate
    return min(delays) > LEAST_GAP_SECONDS or max(delays) < -LEAST_GAP_SECONDS


def _place(
    frames: Iterable[TimedSound], start: float, rate: int, sample_format: str, channels: int | None
) -> Iterator[Block]:
    """Resample the frames, and number their samples from `start`. With no `channels` given, up to two are kept."""

    def source_format(timed: tuple[float | None, av.AudioFrame]) -> tuple[str, str, int]:
        frame = timed[1]
        return frame.format.name, frame.layout.name, frame.sample_rate

    position = 0
    for _, same_format in groupby(_without_jitter(frames), source_format):
        resampler = None
        for time, frame in same_format:
            kept = channels or min(2, frame.layout.nb_channels)  # one channel that is made into two loses 3 dB
            # Channels are mixed only where their number changes. Otherwise each keeps its place.
            is_mixed = kept != frame.layout.nb_channels
            resampler = resampler or av.AudioResampler(sample_format, LAYOUTS[kept] if is_mixed else frame.layout, rate)
            if time is not None:
                position = round((time - start) * rate)
            frame.pts = None
            for resampled in resampler.resample(frame):
                block = resampled.to_ndarray().reshape(-1, kept)
                yield position, block
                position += len(block)


def _paste(block: NDArray[Any], samples: NDArray[Any], at: int) -> None:
    """Copy into `samples` whatever part of a block that starts `at` falls inside them."""
    inside = block[max(0, -at) : max(0, len(samples) - at)]
    samples[max(0, at) : max(0, at) + len(inside)] = inside


def _microphones(container: InputContainer) -> list[Any]:
    """List the default track, and then those that are neither a translation of it nor talk about it."""
    tracks = by_preference(container.streams.audio)
    if container.streams.audio and not tracks:
        raise VideoError("uses a codec that FFmpeg can't decode; convert it to AAC")
    others = (each for each in tracks[1:] if not each.disposition & NARRATION)
    return tracks[:1] + [each for each in others if len({language_of(each), language_of(tracks[0])} - {None}) < 2]


def _mono(stereo: Samples) -> Samples:
    """Average two channels. A miswired microphone has them out of phase, so each second is checked for that."""
    mono = np.empty(len(stereo), np.int16)
    for first in range(0, len(stereo), SAMPLE_RATE):
        left, right = stereo[first : first + SAMPLE_RATE].T.astype(np.float32)
        is_inverted = left @ right < -0.25 * (left @ left + right @ right)
        mono[first : first + SAMPLE_RATE] = (left - right if is_inverted else left + right) // 2
    return mono
