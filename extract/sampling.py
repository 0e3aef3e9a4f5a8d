"""Which moments of a video get a feature vector, and which frames a backbone needs for them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Times = NDArray[np.float64]  # seconds from the first frame


def sample_times(duration: float, rate: float | None, count: int | None) -> Times:
    """Return the middle of each of `count` equal parts, or of each `1 / rate` seconds. Never empty."""
    if count is None and rate is not None and duration * rate >= 1:
        times = (np.arange(int(duration * rate) + 1) + 0.5) / rate
        return times[times < duration]
    parts = count or 1
    return (np.arange(parts) + 0.5) * duration / parts


def middles(start: float, end: float, count: int) -> tuple[float, ...]:
    """Return the middles of so many equal parts of a span. Stored work is keyed by these, to the last bit."""
    return tuple(start + (end - start) * ((part + 0.5) / count) for part in range(count))


@dataclass(frozen=True)
class SampledFrames:
    """Windows of the sampled frames themselves, which don't overlap. The backbone gives a vector per frame."""

    size: int

    def layout(self, times: Times, duration: float) -> tuple[Times, NDArray[np.intp]]:
        """Return the times in each window [windows, size], and which of the backbone's vectors belong to `times`."""
        whole, left = divmod(len(times), self.size)
        # A short last window is slowed down to fill it.
        stretched = whole * self.size + np.arange(self.size if left else 0) * left // self.size
        frames = np.concatenate([np.arange(whole * self.size), stretched])
        return times[frames].reshape(-1, self.size), np.unique(frames, return_index=True)[1]


@dataclass(frozen=True)
class CentredClip:
    """A run of frames around each sampled one, at the pace that the backbone was trained on. It gives one vector."""

    size: int
    seconds_apart: float

    def layout(self, times: Times, duration: float) -> tuple[Times, NDArray[np.intp]]:
        offsets = (np.arange(self.size) - self.size // 2) * self.seconds_apart
        return (times[:, None] + offsets).clip(0, duration), np.arange(len(times))
