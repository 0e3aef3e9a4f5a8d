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
from videoprose.extract.h264 import needed_packets
from videoprose.extract.video import CLOCK_RESET_SECONDS, Pixels, Planar, Sizes, VideoInfo

# Matroska and FLV round their times to milliseconds. A little more, so that no frame falls exactly on the limit.
TOLERANCE = 1.000123e-3
DECORD_FRAMES_AT_ONCE = 32
LONGEST_FOR_DECORD = 1200  # seconds. It reads a whole file to open it, and a long one is opened for each segment
WORTH_SEEKING = 20  # seconds to the next wanted frame
WORTH_SKIPPING = 0.1  # decord decodes the frames that nothing refers to; with more of them than this, PyAV is faster


def read_frames(path: Path, info: VideoInfo, times: Sequence[float], size: Sizes, damage: Damage) -> Iterator[Pixels]:
    given, is_quick = 0, (info.skippable or 0) < WORTH_SKIPPING and info.duration <= LONGEST_FOR_DECORD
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
    scaler, scaled, last = cache(partial(_scaler, info)), dict[int, Pixels](), None
    for frame, side in zip(_shown(path, info, times, damage), np.broadcast_to(size, len(times)).tolist(), strict=True):
        scaled, last = scaled if frame is last else {}, frame
        if side not in scaled:
            scaled[side] = _upright(scaler(side)(frame), info)
        yield scaled[side]


def frames_to_encode(
    path: Path, info: VideoInfo, times: Sequence[float], size: int, damage: Damage
) -> Iterator[Pixels | Planar]:
    scaler, is_upright = _scaler(info, size), not (info.turns or info.mirrored)
    for frame in _shown(path, info, times, damage):
        yield (scaler.planar(frame) if is_upright else None) or _upright(scaler(frame), info)


def _scaler(info: VideoInfo, size: int) -> RgbScaler:
    return RgbScaler(*info.decoded_size(size)[:: -1 if info.turns % 2 else 1])


def _upright(stored: Pixels, info: VideoInfo) -> Pixels:
    return np.ascontiguousarray(np.rot90(stored[:, ::-1] if info.mirrored else stored, info.turns))


def _shown(path: Path, info: VideoInfo, times: Sequence[float], damage: Damage) -> Iterator[av.VideoFrame]:
    leaps = np.flatnonzero(np.diff(times) > (WORTH_SEEKING if info.seekable else math.inf)) + 1
    for run in np.split(np.asarray(times), leaps):
        timeline = _timed_frames(path, info, run.tolist(), damage)
        if (upcoming := next(timeline, None)) is None:
            raise VideoError(NO_FRAME)
        shown = upcoming[1]  # the first stands in for any that damage has taken before it
        for time in run.tolist():
            while upcoming is not None and upcoming[0] <= time + TOLERANCE:
                shown, upcoming = upcoming[1], next(timeline, None)
            yield shown


def _timed_frames(
    path: Path, info: VideoInfo, wanted: Sequence[float], damage: Damage
) -> Iterator[tuple[float, av.VideoFrame]]:
    """Frames with their times in seconds from the first, among them those shown at the `wanted` times."""
    with open_video(path, info.track) as (container, stream):
        # AVI stores no presentation times, and those made up for it are out of order where there are B-frames.
        by_decoding_time = container.format.name == "avi"
        tick, step = float(stream.time_base or 0), info.duration / info.frames
        origin, time = None, -step
        packets, first = damage.packets(container, stream), None
        if info.seekable and wanted and wanted[0] > WORTH_SEEKING:
            opening = next(Damage().frames(stream, packets), None)
            if opening is None or (first := opening.dts if by_decoding_time else opening.pts) is None:
                raise VideoError(NO_FRAME)
            origin = first * tick
            packets = _packets_from(container, stream, first, (wanted[0] - by_decoding_time) / tick, damage)
        if info.skippable is not None:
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
    """From a key frame that is at most `ticks` after the `first` frame. Some formats seek only roughly."""
    margin = 0.0
    while True:
        container.seek(first + int(ticks - margin), stream=stream)
        packets = dropwhile(lambda packet: not packet.is_keyframe, damage.packets(container, stream))
        key = next(packets, None)
        if margin > ticks or (key is not None and (key.pts or key.dts or 0) <= first + ticks):
            return chain([key] if key else [], packets)
        margin = 4 * margin or 2 / float(stream.time_base or 1)
