"""One pass over the thumbnails of a video, after which its shots can be listed and any span measured.

Only a block of frames is held at a time. What is kept of each frame is a few numbers.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice, pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from videoprose.common.box import CropBox
from videoprose.common.frame_rates import exact_rate, nominal_rate
from videoprose.common.spans import Span
from videoprose.common.thumbnails import THUMBNAIL_SIDE, Thumbnail
from videoprose.models import camera, shots
from videoprose.models.black_bars import Margins, black_margins, picture_box
from videoprose.models.measures import SAMPLES_PER_SECOND, Measures, SampleMeasures, is_on_screen_at_ticks, sharpness
from videoprose.models.series import LUMA, Series, area_resampler
from videoprose.models.shots import FrameChanges, find_shots, split_shot

BLOCK_FRAMES = 1000
CONTEXT_SECONDS = 2 * shots.BLEND_SECONDS[-1] + 0.1  # a frame's values depend on this much before and after it
MOST_CONTEXT_FRAMES = 1500
FRAMES_FOR_BARS = 5  # of each shot, in which its thumbnails' bars are looked for
DROPOUT_SECONDS, DROPOUT_FRAMES = 0.25, 4  # a gap of more than both, between frames that come regularly
DROPOUT_CHANGE = 1.0  # levels by which the picture jumps across it
RATE_TOLERANCE = 1e-3  # cameras' clocks run off by this share
OTHER_RATE = 0.02  # a span has a rate of its own if it differs from the video's by more than this share

Columns = TypeVar("Columns", FrameChanges, SampleMeasures)


class FullFrame(NamedTuple):
    """What is kept of a frame that was looked at in full size."""

    time: float
    margins: Margins | None
    sharpness: float


@dataclass(frozen=True)
class VideoScan:
    width: int
    height: int
    edges: Series  # the time at which each frame appears, and then that at which the last one ends
    rate: float  # at which its frames usually come
    changes: FrameChanges
    samples: SampleMeasures
    full_frames: Sequence[FullFrame]

    def shots(self) -> Iterator[Span]:
        """Yield the spans that hold no cut, fade, dissolve or dropout."""
        dropouts = self._dropouts()
        for first, stop in find_shots(self.changes):
            resumptions = dropouts[dropouts.searchsorted(first, "right") : dropouts.searchsorted(stop, "right")]
            for start, end in pairwise(sorted({first, *resumptions.tolist(), stop})):
                # The last frame before a dropout stays on screen for all of it, which is no part of the shot.
                end_time = self.edges[end - 1] + 1 / self.rate if end in resumptions else self.edges[end]
                if self.edges[start] < end_time:
                    yield float(self.edges[start]), float(end_time)

    def split(self, shot: Span, shortest: float, longest: float) -> list[Span]:
        """Split a shot, between frames, into parts of `shortest` to `longest` seconds. A short shot has none."""
        start, end = shot
        rate = self.rate_of(shot)
        length = max(1, round((end - start) * rate))
        fewest = max(1, math.ceil(shortest * rate - 1e-3))
        most = max(fewest, int(longest * rate + 1e-3))
        parts = split_shot(length, fewest, most)
        return [
            (start + float(first / rate), end if stop == length else start + float(stop / rate))
            for first, stop in parts
        ]

    def snap(self, span: Span) -> Span:
        """Move a span's ends to the nearest times at which frames start, if those are near. It keeps one frame."""
        step = 1 / float(self.rate_of(span))

        def snapped(time: float) -> float:
            time = min(max(time, self.edges[0]), self.edges[-1])
            after = min(int(self.edges.searchsorted(time)), len(self.edges) - 1)
            nearest = min(self.edges[max(0, after - 1) : after + 1], key=lambda edge: abs(edge - time))
            return float(nearest if abs(nearest - time) <= step else time)

        start = min(snapped(span[0]), max(float(self.edges[-2]), float(self.edges[-1]) - step))
        end = snapped(span[1])
        return start, end if end > start else min(start + step, float(self.edges[-1]))

    def rate_of(self, span: Span) -> Fraction:
        """Return the rate at which a span's frames come. Recordings that were joined may each have their own."""
        first, stop = self.edges[:-1].searchsorted([span[0] - 1e-3, span[1] - 1e-3])
        own = nominal_rate(self.edges[first:stop]) if stop - first >= 10 else None
        is_other = own is not None and abs(own / self.rate - 1) > OTHER_RATE
        return exact_rate(own if own and is_other else self.rate, RATE_TOLERANCE)

    def measure(self, span: Span) -> tuple[Measures, str]:
        """Return the measures of a span that starts and ends with a frame, and its signature."""
        measures, signature = self.samples.of_span(*span)
        first, stop = (bisect_left(self.full_frames, time - 1e-3, key=lambda frame: frame.time) for time in span)
        inside = self.full_frames[first:stop]
        box = picture_box([frame.margins for frame in inside], self.width, self.height)
        nearby = inside or [self.full_frames[max(0, first - 1)]]
        measures["sharpness"] = round(float(np.median([frame.sharpness for frame in nearby])))
        measures["source_width"], measures["source_height"] = box.width, box.height
        measures["source_fps"] = round(float(self.rate_of(span)), 6)
        if (box.width, box.height) != (self.width, self.height):
            measures["crop"] = box.geometry
        return measures, signature

    def _dropouts(self) -> Series:
        """Return the number of each frame with which the picture comes back after frames were lost.

        A screen recording has gaps too, but the picture is the same after them, or they come one after another.
        """
        intervals = np.diff(self.edges[:-1])
        is_gap = intervals > max(DROPOUT_SECONDS, DROPOUT_FRAMES / self.rate)
        gaps_nearby = np.convolve(np.pad(is_gap, 3), np.ones(7, int), "valid") if len(is_gap) else is_gap
        return 1 + np.flatnonzero(is_gap & (gaps_nearby == 1) & (self.changes.change[1:] > DROPOUT_CHANGE))


def scan_video(thumbnails: Iterable[Thumbnail], duration: float, mean_step: float) -> VideoScan:
    """Scan consecutive frames, of which the first has its full size. They are on average `mean_step` seconds apart.

    `duration` is the time at which the last of them ends.
    """
    full_frames: list[FullFrame] = []
    sizes: list[tuple[int, ...]] = []
    times: list[float] = []

    def squares() -> Iterator[Series]:
        for thumbnail in thumbnails:
            times.append(max([thumbnail.time, *times[-1:]]))
            if thumbnail.full_size is not None:
                full_frames.append(_look_at_full_size(times[-1], thumbnail.full_size))
                sizes.append(thumbnail.full_size.shape)
            yield thumbnail.pixels

    changes, samples = [], []
    context = min(math.ceil(CONTEXT_SECONDS / mean_step) + 2, MOST_CONTEXT_FRAMES)
    for first, frames, own in _blocks(squares(), context):
        block_times = np.array(times[first : first + len(frames)])
        step = 1 / (nominal_rate(block_times) or 1 / mean_step)
        end = block_times[-1] + step if own.stop < len(frames) else max(duration, block_times[-1] + step)
        block_changes, block_samples = _scan_block(frames, block_times, end, step, own)
        changes.append(block_changes)
        samples += block_samples
    rate = nominal_rate(np.array(times)) or 1 / mean_step
    edges = np.array([*times, duration if duration > times[-1] else times[-1] + 1 / rate])
    height, width = sizes[0]
    return VideoScan(width, height, edges, rate, _joined(changes), _joined(samples), full_frames)


def _look_at_full_size(time: float, grey: Series) -> FullFrame:
    margins = black_margins(grey)
    box = picture_box([margins], grey.shape[1], grey.shape[0])
    return FullFrame(time, margins, sharpness(grey[box.slices]))


def _blocks(frames: Iterator[Series], context: int) -> Iterator[tuple[int, list[Series], slice]]:
    """Yield overlapping blocks of frames: the number of the first, the frames, and which of them aren't context."""
    first, done = 0, 0
    held: list[Series] = []
    size = max(BLOCK_FRAMES, 4 * context)
    while True:
        new = list(islice(frames, size))
        held = held + new
        if len(new) < size:
            yield first, held, slice(done, len(held))
            return
        yield first, held, slice(done, len(held) - context)
        first, held, done = first + len(held) - 2 * context, held[-2 * context :], context


def _scan_block(
    frames: list[Series], times: Series, end: float, step: float, own: slice
) -> tuple[FrameChanges, list[SampleMeasures]]:
    """Compare and measure a block's frames, and return the values of those that are its `own`."""
    changes = FrameChanges.of(_resized(frames, _box_of(frames), shots.INPUT_SIDE), step)
    is_sample = is_on_screen_at_ticks(times, end, SAMPLES_PER_SECOND)
    is_sample[0] = True
    samples = []
    # Each shot may have bars of its own, so the frames are cropped and measured from one boundary to the next.
    boundaries = sorted({0, *(edge for shot in find_shots(changes) for edge in shot), len(frames)})
    for start, stop in pairwise(boundaries):
        numbers = start + np.flatnonzero(is_sample[start:stop])
        is_own = (numbers >= own.start) & (numbers < own.stop)
        if is_own.any():
            grey = [frames[number] @ LUMA for number in numbers]
            images = _resized(grey, _box_of(frames[start:stop]), camera.SIDE)[..., 0]
            measured = SampleMeasures.of(images, times[numbers], times[stop] if stop < len(times) else end)
            samples.append(SampleMeasures(*(series[is_own] for series in measured)))
    return FrameChanges(*(series[own] for series in changes)), samples


def _box_of(frames: list[Series]) -> CropBox:
    """Return the box inside the bars of these thumbnails, without the pixels that are partly bar."""
    chosen = sorted({len(frames) * (2 * part + 1) // (2 * FRAMES_FOR_BARS) for part in range(FRAMES_FOR_BARS)})
    box = picture_box([black_margins(frames[number] @ LUMA) for number in chosen], THUMBNAIL_SIDE, THUMBNAIL_SIDE)
    across, down = int(box.width < THUMBNAIL_SIDE), int(box.height < THUMBNAIL_SIDE)
    return CropBox(box.left + across, box.top + down, box.width - 2 * across, box.height - 2 * down)


def _resized(images: list[Series], box: CropBox, side: int) -> Series:
    """Crop grey or RGB thumbnails to a box, and resize them to [count, side, side, channels]."""
    channels = images[0].size // THUMBNAIL_SIDE**2
    rows = area_resampler(box.height, side)
    columns = np.kron(area_resampler(box.width, side).T, np.eye(channels, dtype=np.float32))
    resized = [rows @ image[box.slices].reshape(box.height, -1).astype(np.float32) @ columns for image in images]
    return np.reshape(resized, (len(images), side, side, channels))


def _joined(parts: list[Columns]) -> Columns:
    """Concatenate each field of these tuples of arrays."""
    return type(parts[0])(*(np.concatenate(column) for column in zip(*parts, strict=True)))
