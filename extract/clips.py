"""Cutting clips out of a video, exact to the frame. One pass decodes them all, and no frame leaves the process."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from videoprose.common.errors import VideoError
from videoprose.common.files import replacing_file
from videoprose.common.memory import keep_freed_memory
from videoprose.extract.colour import YuvScaler, guess_missing_colours
from videoprose.extract.container import Damage
from videoprose.extract.decoders import WORTH_SEEKING, Playhead, timed_frames
from videoprose.extract.encoding import EncoderSettings, VideoWriter
from videoprose.extract.filters import Cropper, deinterlace
from videoprose.extract.sampling import Times
from videoprose.extract.sound import Sound, open_sound
from videoprose.extract.video import ClipSpec, ClipWritten, VideoInfo

X264_OPTIONS = {"preset": "veryfast", "crf": "18"}


def write_clips(
    path: Path, info: VideoInfo, clips: Sequence[tuple[ClipSpec, Path]], threads: int
) -> Iterator[ClipWritten | None]:
    """Encode each clip into its file, and report it. None is yielded after every frame, as a sign of life.

    The clips are in order of their start.
    """
    keep_freed_memory()  # or fetching each frame's pages anew is a fifth of the work
    encoding = EncoderSettings("mp4", {}, "libx264", X264_OPTIONS | {"threads": str(threads)}, "aac")
    for group in _passes(clips, info):
        wanted = np.sort(np.concatenate([_moments_around(spec) for spec, _ in group])).tolist()
        playhead = Playhead(deinterlace(timed_frames(path, info, Damage(), wanted[0], wanted)))
        for spec, file in group:
            yield from _write_clip(path, info, playhead, spec, file, encoding)


def _passes(clips: Sequence[tuple[ClipSpec, Path]], info: VideoInfo) -> list[list[tuple[ClipSpec, Path]]]:
    """Group the clips that one pass can serve. A new pass starts where clips overlap, or a seek saves time."""
    groups: list[list[tuple[ClipSpec, Path]]] = []
    previous_end = math.inf
    for spec, file in clips:
        gap = spec.start - previous_end
        if gap < 0 or (info.seekable and gap > WORTH_SEEKING):
            groups.append([])
        groups[-1].append((spec, file))
        previous_end = spec.end
    return groups


def _moments_around(spec: ClipSpec) -> Times:
    """Return times that fall on every frame of the clip, and on the next, so that none of them is skipped.

    The frame before is left out. A shot often starts with a key frame, and then nothing earlier has to be decoded.
    """
    step = 1 / float(spec.source_rate)
    return np.arange(spec.start, spec.end + step, step / 2)


def _write_clip(
    path: Path, info: VideoInfo, playhead: Playhead, spec: ClipSpec, file: Path, encoding: EncoderSettings
) -> Iterator[ClipWritten | None]:
    step = 1 / float(spec.source_rate)
    start = playhead.snap(spec.start, within=step / 2)
    crop, scale = Cropper(info, spec.crop), YuvScaler(spec.width, spec.height)
    with ExitStack() as stack:
        sound: Sound | None = None
        warning = None
        if info.has_sound:
            clock = info.start + start
            try:
                sound = stack.enter_context(open_sound(path, clock, clock + spec.seconds, info.seekable))
            except VideoError:
                warning = "has sound that can't be decoded, so its clips are silent; convert it to AAC"
        output = stack.enter_context(replacing_file(file))
        writer = stack.enter_context(VideoWriter(output, encoding, spec.rate, sound))
        previous: av.VideoFrame | None = None
        for number in _source_frame_numbers(spec):
            frame = playhead.frame_at(start + (number + 0.5) * step)
            if frame is not previous:
                guess_missing_colours(frame)
                previous, converted = frame, scale(crop(frame))
            writer.add(converted)
            yield None
    yield ClipWritten(warning)


def _source_frame_numbers(spec: ClipSpec) -> Iterator[int]:
    """Yield, for each frame of the clip, the source frame that is on screen in its middle, counted from the start."""
    last = max(1, round((spec.end - spec.start) * spec.source_rate)) - 1
    stride = spec.source_rate / spec.rate
    for number in range(spec.frames):
        yield min(int((number + Fraction(1, 2)) * stride), last)
