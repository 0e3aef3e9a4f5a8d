"""Small operations on arrays that have a value, or an image, for each moment of a video."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Series = NDArray[Any]  # time is the first axis
FrameRange = tuple[int, int]  # the number of the first frame or sample, and of the one after the last

LUMA = np.array([0.3, 0.59, 0.11], np.float32)  # the weights of red, green and blue in brightness


def true_runs(flags: Series) -> list[FrameRange]:
    """Return the ranges over which the flags are true."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def shifted(series: Series, by: int) -> Series:
    """Return, for each moment, the value `by` places later. The first and last values are repeated past the ends."""
    return series[(np.arange(len(series)) + by).clip(0, len(series) - 1)]


def area_resampler(length: int, new_length: int) -> NDArray[np.float32]:
    """Return the matrix [new_length, length] that resizes one axis of an image by averaging over areas."""
    old_edges, new_edges = np.linspace(0, 1, length + 1), np.linspace(0, 1, new_length + 1)[:, None]
    overlaps = np.minimum(old_edges[1:], new_edges[1:]) - np.maximum(old_edges[:-1], new_edges[:-1])
    return (overlaps.clip(0) * new_length).astype(np.float32)


def gaussian_blur(length: int, sigma: float) -> NDArray[np.float32]:
    """Return the matrix [length, length] that blurs one axis of an image."""
    weights = np.exp(-0.5 * np.square(np.subtract.outer(np.arange(length), np.arange(length)) / sigma))
    weights[weights < 1e-6] = 0  # denormal numbers are slow to multiply
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)
