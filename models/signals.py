"""What thumbnails of a video say of each moment: whether it shows anything, and how much of it changes."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from videoprose.models.steadying import (
    LEAST_SWITCH,
    change,
    denoised,
    limits,
    occupied,
    shifted,
    without_clock,
    without_switches,
)

SAMPLES_PER_SECOND = 5
LUMA = np.array([0.3, 0.59, 0.11], np.float32)
THUMBNAIL_SIDE = 48
CONTEXT_SECONDS = 1  # on either side of a moment, which its signals depend on

BLANK_RANGE = 12  # of 255, between the darkest and the brightest pixel
FLASH_JUMP = 40
FADE_SPEED = 10  # mean change of a pixel across three samples
FADE_BEND = 0.12  # how far the middle one may be from halfway, as a share of that
LIVING_MOTION = 0.001  # someone who stands and waits never quite stops; a thing that was put down does

Series = NDArray[Any]


@dataclass(frozen=True)
class Signals:
    """A value for each sample."""

    blank: Series
    spoiled: Series  # blank, flashed or in the middle of a fade
    jump: Series  # the share of the picture that differs from the sample before
    motion: Series  # the share that changes in the second around it, beyond what always does

    @classmethod
    def of(cls, thumbnails: NDArray[np.uint8], step: float) -> Self:
        """From grey `thumbnails` [samples, height, width] that are `step` seconds apart."""
        grey = thumbnails.astype(np.float32)
        before, after, pixels = shifted(grey, -1), shifted(grey, 1), (1, 2)
        blank = np.ptp(grey, axis=pixels) < BLANK_RANGE
        flashed = _stands_out(grey.mean(pixels))
        speed, bend = np.abs(after - before).mean(pixels), np.abs((before + after) / 2 - grey).mean(pixels)
        fading = (speed > FADE_SPEED) & (bend < FADE_BEND * speed)
        # A flash takes the place of the sample before it, so that it is neither a cut nor an event.
        light, visible, is_noisy = denoised(
            np.log(grey + 16)[np.maximum.accumulate(np.where(flashed, 0, np.arange(len(grey))))]
        )
        light = without_switches(without_clock(light, step, visible), step, visible)
        reach = max(1, round(0.4 / step))
        moved = np.maximum(change(light, shifted(light, -reach)), change(light, shifted(light, reach)))
        jump = (change(light, shifted(light, -1)) > visible).mean(pixels)
        motion = (moved > limits(moved, visible)).mean(pixels)
        if is_noisy:
            motion = np.maximum(motion, LIVING_MOTION * 1.5 * occupied(light, motion < LEAST_SWITCH))
        return cls(blank, blank | flashed | fading, jump, motion)

    def __len__(self) -> int:
        return len(self.blank)

    def __getitem__(self, samples: slice) -> Self:
        return type(self)(*(getattr(self, field.name)[samples] for field in fields(self)))

    def to_bytes(self) -> bytes:
        return np.stack([getattr(self, field.name) for field in fields(self)], 1).astype("<f2").tobytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Those of consecutive parts may be joined."""
        blank, spoiled, jump, motion = np.frombuffer(data, "<f2").reshape(-1, 4).T.astype(np.float32)
        return cls(blank > 0, spoiled > 0, jump, motion)


def sampling(duration: float, frames: int) -> tuple[int, float]:
    """How many samples a video has, and the seconds between them: a whole number of its frames."""
    stride = max(1, round(frames / duration / SAMPLES_PER_SECOND))
    step = min(stride * duration / frames, 0.5)
    return max(1, round(duration / step)), step


def _stands_out(brightness: Series) -> Series:
    """For one sample or two, among others that are alike."""
    around = np.median([shifted(brightness, by) for by in range(-2, 3)], axis=0)
    return np.abs(brightness - around) > FLASH_JUMP
