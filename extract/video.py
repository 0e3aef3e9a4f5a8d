"""What is known of a video before it is decoded. Importing this loads no decoder."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from videoprose.common.box import CropBox

Pixels = NDArray[np.uint8]  # [height, width, 3], RGB
Sizes = int | Sequence[int]  # the shorter side of frames, or of each
Samples = NDArray[np.int16]  # of sound, mono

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
    openings: str = field(default="", compare=False)  # short digests of its first 1, 2, 4, 8 ... pictures, joined
    # See extract/time_tags.py. None where an earlier release probed the video.
    time_tags: dict[str, str] | None = field(default=None, compare=False)

    @property
    def step(self) -> float:
        """The mean number of seconds between frames."""
        return self.duration / self.frames

    def continues(self, earlier: "VideoInfo") -> bool:
        """Tell whether this is an earlier recording again: with the same pictures, or with more after them."""
        if earlier.pictures and self.pictures == earlier.pictures:
            return True
        return bool(earlier.openings) and self.openings.startswith(earlier.openings) and self.frames > earlier.frames

    def decoded_size(self, short_side: int) -> tuple[int, int]:
        """Return an even width and height in the video's own shape. Frames are never enlarged."""
        short, long = sorted((self.width, self.height))
        scale = min(1, short_side / short, LONGEST_SHAPE * short_side / long)
        return max(2, 2 * round(self.width * scale / 2)), max(2, 2 * round(self.height * scale / 2))


class ClipSpec(NamedTuple):
    """What a clip is made of, and its shape."""

    start: float  # seconds from the video's first frame
    end: float
    source_rate: Fraction  # at which the video's frames come in this span
    rate: Fraction  # the clip's own
    frames: int
    crop: CropBox  # of the upright picture, which is then scaled to the width and height
    width: int
    height: int

    @property
    def seconds(self) -> float:
        return float(self.frames / self.rate)


class ClipWritten(NamedTuple):
    warning: str | None
