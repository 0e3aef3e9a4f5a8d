"""Writing frames and sound as a file that any player or trainer reads."""

from collections.abc import Mapping
from fractions import Fraction
from types import TracebackType
from typing import Any, BinaryIO, NamedTuple, Self

import av
import numpy as np
from av.video.frame import PictureType

from videoprose.extract.colour import LIMITED_RANGE
from videoprose.extract.sound import Sound

BITS_PER_SAMPLE = 1.5  # of each channel of the encoded sound: 144 kbit/s for stereo at 48 kHz


class EncoderSettings(NamedTuple):
    container: str
    container_options: dict[str, str]
    picture_codec: str
    picture_options: Mapping[str, str]
    sound_codec: str


class VideoWriter:
    """Encodes yuv420p frames at a constant rate, with times from 0. Use it in a `with` block, and add at least one.

    The sound is cut, or padded with silence, to the length of the frames.
    """

    def __init__(self, file: BinaryIO, encoding: EncoderSettings, rate: Fraction, sound: Sound | None) -> None:
        self._container = av.open(file, "w", encoding.container, encoding.container_options)
        self._picture: Any = self._container.add_stream(encoding.picture_codec, rate, dict(encoding.picture_options))
        self._rate, self._sound = rate, sound
        self._frames_written = self._samples_written = 0
        if sound is not None:
            # The encoder resamples to this. It is the sound's own rate wherever the codec has it.
            supported = av.Codec(encoding.sound_codec, "w").audio_rates or [sound.rate]
            sample_rate = min((each for each in supported if each >= sound.rate), default=max(supported))
            bit_rate = round(BITS_PER_SAMPLE * sample_rate * sound.channels)
            self._track: Any = self._container.add_stream(
                encoding.sound_codec, sample_rate, layout=sound.layout, bit_rate=bit_rate
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, _error: BaseException | None, _traceback: TracebackType | None) -> None:
        with self._container:
            if kind is None:
                self._container.mux(self._picture.encode())
                if self._sound is not None:
                    self._container.mux(self._track.encode())

    def add(self, frame: av.VideoFrame) -> None:
        """Encode one frame, and the sound that goes with it."""
        if not self._frames_written:
            self._describe_picture(frame)
        frame.pts, frame.time_base = self._frames_written, 1 / self._rate
        frame.pict_type = PictureType.NONE  # or the encoder would copy the source's key frames
        self._container.mux(self._picture.encode(frame))
        self._frames_written += 1
        if self._sound is not None:
            self._add_sound(self._sound)

    def _describe_picture(self, frame: av.VideoFrame) -> None:
        context = self._picture.codec_context
        context.width, context.height = frame.width, frame.height
        context.colorspace, context.color_range = frame.colorspace, LIMITED_RANGE
        context.color_primaries, context.color_trc = frame.color_primaries, frame.color_trc
        context.thread_type = "FRAME"

    def _add_sound(self, sound: Sound) -> None:
        count = round(self._frames_written / self._rate * sound.rate) - self._samples_written
        if count:
            interleaved = np.ascontiguousarray(sound.read(count), np.float32).reshape(1, -1)
            frame = av.AudioFrame.from_ndarray(interleaved, "flt", sound.layout)
            frame.sample_rate, frame.pts, frame.time_base = sound.rate, self._samples_written, Fraction(1, sound.rate)
            self._container.mux(self._track.encode(frame))
            self._samples_written += count
