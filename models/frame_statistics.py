"""Statistics of a video's thumbnails, by which it is segmented: whether each shows anything, and how much changes."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

from videoprose.models.denoising import (
    LEAST_SWITCH,
    denoise,
    is_occupied,
    mask_clock,
    pixel_change,
    pixel_thresholds,
    remove_switches,
)
from videoprose.models.series import Series, shifted

SAMPLES_PER_SECOND = 5
THUMBNAIL_SIDE = 48
CONTEXT_SECONDS = 1  # on either side of a sample, which its statistics depend on

BLANK_RANGE = 12  # of 255, between the darkest and the brightest pixel
FLASH_JUMP = 40
FADE_SPEED = 10  # mean change of a pixel across three samples
FADE_BEND = 0.12  # how far the middle one may be from halfway, as a share of that
LIVING_MOTION = 0.001  # someone who stands and waits never quite stops; a thing that was put down does


@dataclass(frozen=True)
class FrameStatistics:
    """A value for each sample."""

    blank: Series
    unusable: Series  # blank, flashed or in the middle of a fade
    jump: Series  # the share of the picture that differs from the sample before
    motion: Series  # the share that changes in the second around it, beyond what always does

    @classmethod
    def of(cls, thumbnails: NDArray[np.uint8], step: float) -> Self:
        """Measure grey `thumbnails` [samples, height, width] that are `step` seconds apart."""
        grey = thumbnails.astype(np.float32)
        before, after, pixels = shifted(grey, -1), shifted(grey, 1), (1, 2)
        blank = np.ptp(grey, axis=pixels) < BLANK_RANGE
        flashed = _is_flash(grey.mean(pixels))
        speed, bend = np.abs(after - before).mean(pixels), np.abs((before + after) / 2 - grey).mean(pixels)
        fading = (speed > FADE_SPEED) & (bend < FADE_BEND * speed)

        # The sample before a flash takes its place, so that the flash is neither a cut nor an event.
        last_unflashed = np.maximum.accumulate(np.where(flashed, 0, np.arange(len(grey))))
        frames, threshold, was_noisy = denoise(np.log(grey + 16)[last_unflashed])
        frames = remove_switches(mask_clock(frames, step, threshold), step, threshold)

        lag = max(1, round(0.4 / step))
        moved = np.maximum(pixel_change(frames, shifted(frames, -lag)), pixel_change(frames, shifted(frames, lag)))
        jump = (pixel_change(frames, shifted(frames, -1)) > threshold).mean(pixels)
        motion = (moved > pixel_thresholds(moved, threshold)).mean(pixels)
        if was_noisy:
            motion = np.maximum(motion, LIVING_MOTION * 1.5 * is_occupied(frames, motion < LEAST_SWITCH))
        return cls(blank, blank | flashed | fading, jump, motion)

    def __len__(self) -> int:
        return len(self.blank)

    def __getitem__(self, samples: slice) -> Self:
        return type(self)(*(getattr(self, field.name)[samples] for field in fields(self)))

    def to_bytes(self) -> bytes:
        return np.stack([getattr(self, field.name) for field in fields(self)], 1).astype("<f2").tobytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Read what `to_bytes` wrote. The bytes of consecutive parts of a video may be joined."""
        blank, unusable, jump, motion = np.frombuffer(data, "<f2").reshape(-1, 4).T.astype(np.float32)
        return cls(blank > 0, unusable > 0, jump, motion)


def sampling(duration: float, frames: int) -> tuple[int, float]:
    """Return how many samples a video has, and the seconds between them, which span a whole number of its frames."""
    stride = max(1, round(frames / duration / SAMPLES_PER_SECOND))
    step = min(stride * duration / frames, 0.5)
    return max(1, round(duration / step)), step


def _is_flash(brightness: Series) -> Series:
    """Say of each sample whether it is one of the one or two that stand out among others which are alike."""
    around = np.median([shifted(brightness, by) for by in range(-2, 3)], axis=0)
    return np.abs(brightness - around) > FLASH_JUMP
