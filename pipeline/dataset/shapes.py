"""The shape of each clip: how many frames it has, at what rate, and how it is cropped and scaled."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple, Self

from videoprose.common.box import CropBox
from videoprose.common.errors import UsageError
from videoprose.common.frame_rates import exact_rate
from videoprose.common.spans import Span
from videoprose.extract.video import ClipSpec
from videoprose.models.measures import Measures
from videoprose.pipeline.inputs.video import Video

SMALLEST_SIDE, LARGEST_SIDE = 16, 8192
LOWEST_RATE, HIGHEST_RATE = 0.01, 240
MOST_FRAMES = 1_000_000
# A model is shown frames from 1/8 to 7/8 of a segment, so a clip that keeps this much of its middle has them all.
LEAST_KEPT = 0.8
ASPECT_RATIOS = (1, 4 / 3, 16 / 9, 7 / 3)  # of the buckets: the longer side against the shorter
MOST_UPSCALING = 1.02  # so that 848×478 still fills 832×480

TOO_SHORT, TOO_LONG, TOO_SMALL = "too short for the frame count", "too long for the frame count", "too small"


class Size(NamedTuple):
    width: int
    height: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"


@dataclass(frozen=True)
class FrameRule:
    """The frame counts that a clip may have: those that are listed, or else every `multiple` × n + `remainder`."""

    counts: tuple[int, ...] = ()
    multiple: int = 1
    remainder: int = 0

    @classmethod
    def parse(cls, text: str) -> Self:
        plain = "".join(text.split()).lower()
        rule = re.fullmatch(r"([1-9]\d{0,3})[*×]?[nk](?:\+(\d{1,4}))?", plain)
        if rule:
            return cls(multiple=int(rule[1]), remainder=int(rule[2] or 0))
        if re.fullmatch(r"\d{1,7}(,\d{1,7})*", plain):
            counts = sorted(set(map(int, plain.split(","))))
            if counts[0] > 0 and counts[-1] <= MOST_FRAMES:
                return cls(tuple(counts))
        raise UsageError(
            f"--frames takes a count such as 81, several such as 33,49,81, or a rule such as 4n+1; not {text!r:.60}."
        )

    def __str__(self) -> str:
        return ",".join(map(str, self.counts)) or f"{self.multiple}n+{self.remainder}"

    def obeys(self, rule: "FrameRule") -> bool:
        """Say whether `rule` allows every count that this one does."""
        counts = self.counts or (self.multiple + self.remainder, 2 * self.multiple + self.remainder)
        return all(rule.largest_within(count) == count for count in counts)

    def largest_within(self, available: int) -> int | None:
        """Return the most frames that may be taken of so many. None if they are too few."""
        if self.counts:
            return max((count for count in self.counts if count <= available), default=None)
        steps = (available - self.remainder) // self.multiple
        return steps * self.multiple + self.remainder if steps > 0 else None


@dataclass(frozen=True)
class Shape:
    """What the user asks of every clip. With the defaults, a clip is as its video is, less any black bars."""

    size: int | Size | None = None  # a number is the shorter side
    rate: Fraction | None = None
    frames: FrameRule | None = None
    bucket_multiple: int | None = None  # of the buckets' sides. None for no buckets
    largest_bucket: Size | None = None  # where no `size` is given, and the footage decides
    keeps_bars: bool = False
    upscales: bool = False

    def __post_init__(self) -> None:
        multiple = self.bucket_multiple
        if multiple is not None and (multiple % 2 or not 2 <= multiple <= 256):
            raise UsageError("--buckets takes the number that every side must be divisible by, such as 16 or 32.")
        if multiple and any(side % multiple for side in self.sides):
            nearest = "x".join(str(_rounded(side, multiple)) for side in self.sides)
            raise UsageError(f"--size must be divisible by {multiple}, as the buckets' sides are. Try {nearest}.")

    @property
    def sides(self) -> tuple[int, ...]:
        """The numbers in `size`: none, one or two."""
        return (self.size,) if isinstance(self.size, int) else tuple(self.size or ())


class Footage(NamedTuple):
    """The part of a video that a clip is to be made of."""

    start: float  # seconds from its first frame
    end: float
    rate: Fraction
    picture: CropBox  # the frame, or what is inside its bars


def footage_of(video: Video, span: Span, measures: Measures, shape: Shape) -> Footage:
    """Describe a measured span, which is on a player's clock."""
    info = video.info
    assert info
    picture = CropBox(0, 0, info.width, info.height)
    if "crop" in measures and not shape.keeps_bars:
        picture = CropBox.parse(str(measures["crop"]))
    start, end = max(0, span[0] - info.start), min(span[1] - info.start, info.duration)
    return Footage(start, end, exact_rate(float(measures["source_fps"])), picture)


def parse_size(text: str) -> int | Size:
    found = re.fullmatch(r"(\d{1,5})(?:p|\s*[x×:]\s*(\d{1,5}))?", text.strip(), re.I)
    sides = [int(side) for side in found.groups() if side] if found else []
    if not sides or any(side % 2 or not SMALLEST_SIDE <= side <= LARGEST_SIDE for side in sides):
        raise UsageError(
            "--size takes the shorter side, such as 480, or both sides, such as 832x480. Each must be even, and from "
            f"{SMALLEST_SIDE} to {LARGEST_SIDE}."
        )
    return Size(*sides) if len(sides) == 2 else sides[0]


def parse_rate(text: str) -> Fraction:
    """Read a frame rate such as 16, 29.97 or 30000/1001."""
    found = re.fullmatch(r"(\d{1,6}(?:\.\d*)?|\.\d+)(?:/([1-9]\d{0,5}))?", text.strip().replace(",", "."))
    rate = float(found[1]) / int(found[2] or 1) if found else 0
    if not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise UsageError(f"--fps takes a number above 0, up to {HIGHEST_RATE}.")
    return exact_rate(rate)


def plan_clips(footage: Mapping[str, Footage], shape: Shape) -> tuple[dict[str, ClipSpec], dict[str, str]]:
    """Plan a clip for each name. Returns the plans, and for the other names the reason why there is none."""
    pictures = {name: _even(each.picture) for name, each in footage.items()}
    sizes = _bucket_sizes(pictures, shape) if shape.bucket_multiple else {}
    plans, reasons = {}, {}
    for name, (start, end, source_rate, _) in footage.items():
        size = sizes.get(name) or _own_size(pictures[name], shape.size)
        is_exact = bool(sizes) or isinstance(shape.size, Size)
        crop = _cropped_to(pictures[name], size) if is_exact else pictures[name]
        rate = shape.rate or source_rate
        source_frames = max(1, round((end - start) * source_rate))
        available = max(1, math.floor(source_frames * rate / source_rate + Fraction(1, 1000)))
        count = shape.frames.largest_within(available) if shape.frames else available
        if count is None:
            reasons[name] = TOO_SHORT
        elif count < LEAST_KEPT * available:
            reasons[name] = TOO_LONG
        elif not (shape.upscales or _fills(pictures[name], size)):
            reasons[name] = TOO_SMALL
        else:
            skipped = math.floor((available - count) / rate * source_rate / 2)  # as much goes from each end
            plans[name] = ClipSpec(start + float(skipped / source_rate), end, source_rate, rate, count, crop, *size)
    return plans, reasons


def shot_lengths_for(frames: int, rate: Fraction) -> str:
    """Return the value of `--shots` under which every clip fits so many frames."""
    seconds = frames / rate
    return f"{math.ceil(100 * seconds) / 100:g}-{math.floor(100 * seconds / LEAST_KEPT) / 100:g}"


def shortest_shot_for(rule: FrameRule, rate: Fraction) -> float:
    """Return the seconds from which every clip fits a rule such as 4n+1, which trims up to `multiple` - 1 frames."""
    frames = max(rule.multiple + rule.remainder, round((rule.multiple - 1) / (1 - LEAST_KEPT)))
    return math.ceil(10 * frames / rate) / 10


def _even(box: CropBox) -> CropBox:
    """Shrink a box to even corners, since colour is stored for two pixels at a time."""
    left, top = box.left + box.left % 2, box.top + box.top % 2
    width, height = box.left + box.width - left, box.top + box.height - top
    return CropBox(left, top, width - width % 2 or width, height - height % 2 or height)


def _own_size(picture: CropBox, size: int | Size | None) -> Size:
    """Return the size that was asked for, or else the picture's own, with its shorter side at most `size`."""
    if isinstance(size, Size):
        return size
    scale = min(1, size / min(picture.width, picture.height)) if size else 1
    return Size(_rounded(picture.width * scale, 2), _rounded(picture.height * scale, 2))


def _cropped_to(picture: CropBox, size: Size) -> CropBox:
    """Return the largest box in the middle of the picture that has the shape of `size`."""
    scale = min(picture.width / size.width, picture.height / size.height)
    width = min(picture.width, _rounded(size.width * scale, 2))
    height = min(picture.height, _rounded(size.height * scale, 2))
    left, top = (picture.width - width) // 4 * 2, (picture.height - height) // 4 * 2
    return CropBox(picture.left + left, picture.top + top, width, height)


def _fills(picture: CropBox, size: Size) -> bool:
    widest, tallest = max(2, MOST_UPSCALING * picture.width), max(2, MOST_UPSCALING * picture.height)
    return size.width <= widest and size.height <= tallest


def _bucket_sizes(pictures: Mapping[str, CropBox], shape: Shape) -> dict[str, Size]:
    """Give all pictures of about one aspect ratio the same size.

    Trainers choose a clip's bucket by its aspect ratio alone, and would enlarge the smaller of two sizes.
    """
    buckets = defaultdict[tuple[float, bool], list[str]](list)
    for name, picture in pictures.items():
        aspect = _nearest_aspect(picture.width, picture.height)
        buckets[aspect, aspect > 1 and picture.height > picture.width].append(name)
    sizes: dict[str, Size] = {}
    for (aspect, is_portrait), names in buckets.items():
        lying = [CropBox(0, 0, *sorted(pictures[name][2:], reverse=True)) for name in names]
        size = _landscape_bucket(aspect, lying, shape)
        sizes |= dict.fromkeys(names, Size(size.height, size.width) if is_portrait else size)
    return sizes


def _landscape_bucket(aspect: float, pictures: Sequence[CropBox], shape: Shape) -> Size:
    """Return a bucket's size: as `--size` has it, or else the largest that three quarters of its pictures fill."""
    multiple, limit = shape.bucket_multiple or 2, shape.size or shape.largest_bucket

    def with_height(height: float) -> Size:
        height = _rounded(height, multiple)
        return Size(_rounded(height * aspect, multiple), height)

    if limit is None:
        size = with_height(max(picture.height for picture in pictures))
    elif isinstance(limit, int):
        size = with_height(limit)
    elif _nearest_aspect(*limit) == aspect and aspect > 1:
        size = Size(max(limit), min(limit))
    else:
        size = with_height(math.sqrt(limit.width * limit.height / aspect))
    while shape.size is None and size.height > multiple:
        filling = sum(picture.width >= size.width and picture.height >= size.height for picture in pictures)
        if 4 * filling >= 3 * len(pictures):
            break
        size = with_height(size.height - multiple)
    return size


def _nearest_aspect(width: int, height: int) -> float:
    return min(ASPECT_RATIOS, key=lambda aspect: abs(abs(math.log(width / height)) - math.log(aspect)))


def _rounded(side: float, multiple: int) -> int:
    return max(1, round(side / multiple)) * multiple
