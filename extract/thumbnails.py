"""Every frame of a video as a small square, for finding and measuring shots."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from av.video.reformatter import VideoReformatter

from videoprose.common.errors import VideoError
from videoprose.common.memory import keep_freed_memory
from videoprose.common.thumbnails import THUMBNAIL_SIDE, Thumbnail
from videoprose.extract.colour import FULL_RANGE, UNSPECIFIED, RgbScaler
from videoprose.extract.container import NO_FRAME, Damage
from videoprose.extract.decoders import timed_frames, upright
from videoprose.extract.video import VideoInfo

SECONDS_BETWEEN_FULL_FRAMES = 1


def read_thumbnails(path: Path, info: VideoInfo, start: float, end: float) -> Iterator[Thumbnail | None]:
    """Yield the frames that are on screen between two times, in order. None is a sign of life before `start`."""
    keep_freed_memory()
    to_square, to_grey = RgbScaler(THUMBNAIL_SIDE, THUMBNAIL_SIDE), VideoReformatter()
    stored_size = (info.height, info.width) if info.turns % 2 else (info.width, info.height)
    next_full_frame = -math.inf
    frames = timed_frames(path, info, Damage(), start)
    upcoming = next(frames, None)
    if upcoming is None:
        raise VideoError(NO_FRAME)
    while upcoming is not None:
        (time, frame), upcoming = upcoming, next(frames, None)
        if upcoming is not None and upcoming[0] <= start:
            yield None
            continue
        square, grey = upright(to_square(frame), info), None
        if time >= next_full_frame:
            next_full_frame = time + SECONDS_BETWEEN_FULL_FRAMES
            frame.colorspace = UNSPECIFIED  # the scaler refuses some matrices, and needs none for this
            full = to_grey.reformat(frame, *stored_size, "gray", dst_color_range=FULL_RANGE, threads=1)
            grey = upright(np.asarray(full.to_ndarray(), np.uint8), info)
        yield Thumbnail(time, square, grey)
        if upcoming is not None and upcoming[0] >= end:
            return
