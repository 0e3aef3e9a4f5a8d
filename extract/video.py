"""What is known of a video before it is decoded. Importing this loads no decoder."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]  # [height, width, 3], RGB
Sizes = int | Sequence[int]  # the shorter side of frames, or of each
Samples = NDArray[np.int16]  # of sound, mono
Cue = tuple[str, float, float]  # words, with their start and end


class Planar(NamedTuple):
    """A frame as encoders take it, in the colours that it was stored with."""

    planes: NDArray[np.uint8]  # yuv420p, in standard range
    colours: tuple[int, int, int]  # its matrix, primaries and transfer, by ITU-T H.273


SAMPLE_RATE = 16_000
CLOCK_RESET_SECONDS = 1.0  # a smaller step back is jitter
LONGEST_SHAPE = 4  # the longer side is shrunk to at most this many times the decode size


@dataclass(frozen=True)
class VideoInfo:
    duration: float  # seconds, from the first frame to the end of the last that can be read
    width: int  # as shown: upright, with square pixels
    height: int
    frames: int
    turns: int  # quarter turns anticlockwise that set it upright
    decord_is_right: bool
    warning: str | None = None
    skippable: float | None = None  # the share of frames that nothing refers to; None where none may be left undecoded
    start: float = 0.0  # seconds on a player's clock at which the first frame shows
    has_sound: bool = False
    mirrored: bool = False  # left and right change places, before it is turned
    track: int = 0  # which of the file's video tracks, not counting cover pictures
    seekable: bool = False  # its frames have times, from one clock
    pictures: str = field(default="", compare=False)  # a digest of its coded pictures, which a remux doesn't change

    @property
    def step(self) -> float:
        """Seconds between frames. Where they come unevenly, frames are numbered as if they came at this mean rate."""
        return self.duration / self.frames

    def middle_of(self, frame: int) -> float:
        return (frame + 0.5) * self.step

    def frames_between(self, start: float, end: float) -> tuple[int, int]:
        """The first, and the one after the last. There is at least one."""
        first = max(0, round(start / self.step))
        return first, max(first + 1, min(round(end / self.step), self.frames))

    def decoded_size(self, short_side: int) -> tuple[int, int]:
        """Even width and height in the video's own shape. Frames are never enlarged."""
        short, long = sorted((self.width, self.height))
        scale = min(1, short_side / short, LONGEST_SHAPE * short_side / long)
        return max(2, 2 * round(self.width * scale / 2)), max(2, 2 * round(self.height * scale / 2))
