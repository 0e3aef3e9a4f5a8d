"""Stills of a video, and pieces of it in a format that the browser plays. Users' files are decoded in a child."""

import io
import threading
from contextlib import closing
from fractions import Fraction
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from videoprose.common.errors import UserError
from videoprose.extract.colour import YuvScaler
from videoprose.extract.decoder_process import DecoderProcess
from videoprose.extract.encoding import EncoderSettings, VideoWriter
from videoprose.extract.sound import Sound
from videoprose.extract.video import SAMPLE_RATE, Pixels, VideoInfo
from videoprose.pipeline.inputs.source import file_signature

SHORT_SIDE, STILL_SIDE = 480, 270  # pixels
KEPT_STILLS = 1000  # of about 15 KB each
PIECE_SECONDS, PIECE_RATE = 4, 15
FRAGMENTED = {"movflags": "empty_moov+default_base_moof+frag_keyframe"}
ENCODERS = {
    "mp4": EncoderSettings("mp4", FRAGMENTED, "libx264", {"preset": "ultrafast", "crf": "23"}, "aac"),
    "webm": EncoderSettings("webm", {"live": "1"}, "libvpx", {"deadline": "realtime", "b": "2M"}, "libopus"),
}


class Media:
    """A decoder, at which threads take turns."""

    def __init__(self, deadline: float) -> None:
        self._decoder, self._turn = DecoderProcess(deadline), threading.Lock()
        self._probe = lru_cache(1000)(lambda path, _signature: self._decoder.probe(path))
        self._still = lru_cache(KEPT_STILLS)(self._make_still)

    def still(self, path: Path, seconds: float) -> bytes:
        """Return a small JPEG of the frame at this many seconds after the first."""
        return self._still(path, file_signature(path), seconds)

    def piece(self, path: Path, number: int, kind: str) -> bytes:
        """Convert one piece of a video for the browser.

        A file of its own, with times from 0. It always has sound, since a player's tracks can't change.
        """
        with self._turn:
            info, start = self._probe(path, file_signature(path)), number * PIECE_SECONDS
            if kind not in ENCODERS or not 0 <= start < info.duration:
                raise UserError("The video has no such piece.")
            count = max(1, round(PIECE_RATE * min(PIECE_SECONDS, info.duration - start)))
            frames = self._frames(path, info, [start + at / PIECE_RATE for at in range(count)], SHORT_SIDE)
            clock = info.start + start
            heard = next(self._decoder.sounds(path, info, clock, clock + PIECE_SECONDS), np.zeros(0, np.int16))
        sound = Sound(SAMPLE_RATE, 1, [(0, heard[:, None] / 2**15)])
        buffer, scaler = io.BytesIO(), YuvScaler(*info.decoded_size(SHORT_SIDE))
        with VideoWriter(buffer, ENCODERS[kind], Fraction(PIECE_RATE), sound) as writer:
            for pixels in frames:
                writer.add(scaler.from_rgb(pixels))
        return buffer.getvalue()

    def close(self) -> None:
        self._decoder.close()

    def _make_still(self, path: Path, signature: str, seconds: float) -> bytes:
        with self._turn:
            info = self._probe(path, signature)
            (pixels,) = self._frames(path, info, [min(max(seconds, 0), info.duration)], STILL_SIDE)
        buffer = io.BytesIO()
        Image.fromarray(pixels).save(buffer, "jpeg", quality=80)
        return buffer.getvalue()

    def _frames(self, path: Path, info: VideoInfo, times: list[float], side: int) -> list[Pixels]:
        with closing(self._decoder.frames(path, info, times, side)) as frames:
            return list(frames)
