"""Frames and sound as a file that any player or trainer reads."""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from itertools import chain
from typing import Any, BinaryIO, NamedTuple

import av
from av.video.reformatter import VideoReformatter

from videoprose.extract.colour import BT709, LIMITED_RANGE
from videoprose.extract.video import SAMPLE_RATE, Pixels, Samples


class Encoding(NamedTuple):
    container: str
    container_options: dict[str, str]
    picture_codec: str
    picture_options: Mapping[str, str]
    sound_codec: str


def encode(file: BinaryIO, how: Encoding, frames: Iterable[Pixels], rate: Fraction, sound: Samples | None) -> None:
    """Its times start at 0. There must be a frame."""
    first = next(frames := iter(frames))
    with av.open(file, "w", how.container, how.container_options) as container:
        picture = container.add_stream(how.picture_codec, rate, dict(how.picture_options))
        assert isinstance(picture, av.VideoStream)
        (picture.height, picture.width, _), context = first.shape, picture.codec_context
        context.colorspace = context.color_primaries = context.color_trc = BT709
        context.color_range, reformatter = LIMITED_RANGE, VideoReformatter()
        if sound is not None:
            track: Any = container.add_stream(how.sound_codec, SAMPLE_RATE)
            whole = av.AudioFrame.from_ndarray(sound[None], "s16", "mono")
            track.layout, whole.sample_rate, whole.pts = "mono", SAMPLE_RATE, 0
        for pixels in chain([first], frames):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame = reformatter.reformat(
                frame, format="yuv420p", dst_colorspace=BT709, dst_color_range=LIMITED_RANGE, threads=1
            )
            container.mux(picture.encode(frame))
        container.mux(picture.encode())
        if sound is not None:
            container.mux([*track.encode(whole), *track.encode()])
