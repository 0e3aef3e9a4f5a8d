"""The frames shown at given times: by decord where it is right and as fast, and by PyAV everywhere else.

Both take ascending times and give one upright RGB frame for each, in a single pass. PyAV seeks over long gaps,
and can give each frame a size of its own.
"""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import chain, dropwhile, groupby
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer

from videoprose.common.errors import VideoError
from videoprose.extract.colour import RgbScaler
from videoprose.extract.container import NO_FRAME, Damage, open_video
from videoprose.extract.filters import TimedFrame
from videoprose.extract.h264 import needed_packets
from videoprose.extract.video import CLOCK_RESET_SECONDS, Pixels, Sizes, VideoInfo

# Matroska and FLV round their times to milliseconds. A little more, so that no frame falls exactly on the limit.
TOLERANCE = 1.000123e-3
DECORD_FRAMES_AT_ONCE = 32
LONGEST_FOR_DECORD = 1200  # seconds. It reads a whole file to open it, and a long one is opened for each segment
WORTH_SEEKING = 20  # seconds to the next wanted frame
WORTH_SKIPPING = 0.1  # decord decodes the frames that nothing refers to; with more of them than this, PyAV is faster


def read_frames(path: Path, info: VideoInfo, times: Sequence[float], size: Sizes, damage: Damage) -> Iterator[Pixels]:
    given = 0
    is_quick = (info.skippable or 0) < WORTH_SKIPPING and info.duration <= LONGEST_FOR_DECORD
    if info.decord_is_right and is_quick and isinstance(size, int):
        # decord has no wheel for some platforms, and raises a mix of error types. PyAV carries on where it stopped.
        with suppress(Exception):
            for pixels in decord_frames(path, info, times, size):
                yield pixels
                given += 1
    if given < len(times):
        yield from pyav_frames(path, info, times[given:], size, damage)


def decord_frames(path: Path, info: VideoInfo, times: Sequence[float], size: int) -> Iterator[Pixels]:
    import decord

    width, height = info.decoded_size(size)
    reader = decord.VideoReader(str(path.absolute()), width=width, height=height, num_threads=1, fault_tol=0)
    if len(reader) != info.frames:
        raise VideoError(f"has {info.frames} frames, but decord counts {len(reader)}")
    indices = (min(int((time + TOLERANCE) * info.frames / info.duration), info.frames - 1) for time in times)
    repeats, key_frames = Counter(indices), reader.get_key_indices()  # asking twice for a frame would make it seek back
    for following, group in groupby(repeats, partial(bisect_right, key_frames)):
        wanted = list(group)
        for at in range(0, len(wanted), DECORD_FRAMES_AT_ONCE):
            batch = wanted[at : at + DECORD_FRAMES_AT_ONCE]
            frames = reader.get_batch(batch).asnumpy()
            if batch[-1] == wanted[-1] and following < len(key_frames):
                # Left waiting, decord decodes ahead, and throws that away at the next key frame. Seeking stops it.
                reader.seek(key_frames[following])
            for index, pixels in zip(batch, frames, strict=True):
                yield from [pixels] * repeats[index]


def pyav_frames(path: Path, info: VideoInfo, times: Sequence[float], size: Sizes, damage: Damage) -> Iterator[Pixels]:
    scaler = cache(partial(_scaler, info))
    sides = np.broadcast_to(size, len(times)).tolist()
    previous = None
    scaled: dict[int, Pixels] = {}  # the latest frame, by its shorter side
    for frame, side in zip(_frames_at(path, info, times, damage), sides, strict=True):
        if frame is not previous:
            previous, scaled = frame, {}
        if side not in scaled:
            scaled[side] = upright(scaler(side)(frame), info)
        yield scaled[side]


def _scaler(info: VideoInfo, size: int) -> RgbScaler:
    width, height = info.decoded_size(size)
    return RgbScaler(height, width) if info.turns % 2 else RgbScaler(width, height)


def upright(stored: Pixels, info: VideoInfo) -> Pixels:
    """Mirror and turn an image as a player does."""
    return np.ascontiguousarray(np.rot90(stored[:, ::-1] if info.mirrored else stored, info.turns))


class Playhead:
    """Moves forward through timed frames, and knows which one is on screen."""

    def __init__(self, frames: Iterator[TimedFrame]) -> None:
        self._frames = frames
        self._upcoming = next(frames, None)
        if self._upcoming is None:
            raise VideoError(NO_FRAME)
        self._shown = self._upcoming  # the first stands in for any that damage has taken before it

    def frame_at(self, time: float) -> av.VideoFrame:
        while self._upcoming is not None and self._upcoming[0] <= time + TOLERANCE:
            self._shown, self._upcoming = self._upcoming, next(self._frames, None)
        return self._shown[1]

    def snap(self, time: float, within: float) -> float:
        """Return the time at which the nearest frame starts, or `time` itself if none is `within` so many seconds."""
        self.frame_at(time)
        starts = [timed[0] for timed in (self._shown, self._upcoming) if timed is not None]
        nearest = min(starts, key=lambda start: abs(start - time))
        return nearest if abs(nearest - time) <= within + TOLERANCE else time


def _frames_at(path: Path, info: VideoInfo, times: Sequence[float], damage: Damage) -> Iterator[av.VideoFrame]:
    """Yield the frame that is on screen at each time, seeking over the long gaps between them."""
    long_gaps = np.flatnonzero(np.diff(times) > (WORTH_SEEKING if info.seekable else math.inf)) + 1
    for run in np.split(np.asarray(times), long_gaps):
        wanted = run.tolist()
        playhead = Playhead(timed_frames(path, info, damage, wanted[0] if wanted else 0, wanted))
        yield from map(playhead.frame_at, wanted)


def timed_frames(
    path: Path, info: VideoInfo, damage: Damage, start: float = 0, wanted: Sequence[float] | None = None
) -> Iterator[TimedFrame]:
    """Yield frames with their times, from `start` or earlier.

    If `wanted` times are given, frames that are on screen at none of them may be left out.
    """
    with open_video(path, info.track) as (container, stream):
        # AVI stores no presentation times, and those made up for it are out of order where there are B-frames.
        by_decoding_time = container.format.name == "avi"
        tick, step = float(stream.time_base or 0), info.step
        origin, time = None, -step
        packets, first = damage.packets(container, stream), None
        if info.seekable and start > WORTH_SEEKING:
            opening = next(Damage().frames(stream, packets), None)
            if opening is not None:
                first = opening.dts if by_decoding_time else opening.pts
            if first is None:
                raise VideoError(NO_FRAME)
            origin = first * tick
            margin = 1 if by_decoding_time else 0  # a frame comes out of the decoder later than its packet goes in
            packets = _packets_from(container, stream, first, (start - margin) / tick, damage)
        if info.skippable is not None and wanted is not None:
            packets = needed_packets(packets, [(moment + TOLERANCE) / tick for moment in wanted], first)
        for frame in damage.frames(stream, packets):
            stamp = frame.dts if by_decoding_time else frame.pts
            if stamp is not None and (origin is None or stamp * tick - origin < time - CLOCK_RESET_SECONDS):
                origin = stamp * tick - (time + step)
            time = time + step if stamp is None or origin is None else stamp * tick - origin
            yield time, frame


def _packets_from(
    container: InputContainer, stream: av.VideoStream, first: int, ticks: float, damage: Damage
) -> Iterator["av.Packet[Any]"]:
    """Yield packets from a key frame at most `ticks` after the `first` frame. Some formats seek only roughly."""
    margin = 0.0
    while True:
        container.seek(first + int(ticks - margin), stream=stream)
        packets = dropwhile(lambda packet: not packet.is_keyframe, damage.packets(container, stream))
        key = next(packets, None)
        if margin > ticks or (key is not None and (key.pts or key.dts or 0) <= first + ticks):
            return chain([key] if key else [], packets)
        margin = 4 * margin or 2 / float(stream.time_base or 1)
