"""Frames and sound as a file that any player or trainer reads."""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from functools import partial
from itertools import chain
from typing import Any, BinaryIO, NamedTuple

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from videoprose.extract.colour import BT709, LIMITED_RANGE
from videoprose.extract.video import SAMPLE_RATE, Pixels, Planar, Samples


class Encoding(NamedTuple):
    container: str
    container_options: dict[str, str]
    picture_codec: str
    picture_options: Mapping[str, str]
    sound_codec: str


def encode(
    file: BinaryIO, how: Encoding, frames: Iterable[Pixels | Planar], rate: Fraction, sound: Samples | None
) -> None:
    """Its times start at 0. There must be a frame."""
    planar = map(partial(_as_planar, VideoReformatter()), frames)
    first = next(planar)
    with av.open(file, "w", how.container, how.container_options) as container:
        picture: Any = container.add_stream(how.picture_codec, rate, dict(how.picture_options))
        picture.height, picture.width, context = (
            len(first.planes) * 2 // 3,
            first.planes.shape[1],
            picture.codec_context,
        )
        context.colorspace, context.color_primaries, context.color_trc = first.colours
        context.color_range, context.thread_type = LIMITED_RANGE, "FRAME"
        if sound is not None:
            track: Any = container.add_stream(how.sound_codec, SAMPLE_RATE)
            whole = av.AudioFrame.from_ndarray(sound[None], "s16", "mono")
            track.layout, whole.sample_rate, whole.pts = "mono", SAMPLE_RATE, 0
        for planes, _ in chain([first], planar):
            container.mux(picture.encode(av.VideoFrame.from_numpy_buffer(planes, "yuv420p")))
        container.mux(picture.encode())
        if sound is not None:
            container.mux([*track.encode(whole), *track.encode()])


def _as_planar(reformatter: VideoReformatter, frame: Pixels | Planar) -> Planar:
    if isinstance(frame, Planar):
        return frame
    rgb = av.VideoFrame.from_ndarray(frame, "rgb24")
    converted = reformatter.reformat(
        rgb, format="yuv420p", dst_colorspace=BT709, dst_color_range=LIMITED_RANGE, threads=1
    )
    return Planar(np.asarray(converted.to_ndarray(), np.uint8), (BT709, BT709, BT709))
