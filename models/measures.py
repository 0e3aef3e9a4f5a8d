"""What thumbnails of every frame say of a segment: how much it moves, how its camera does, and whether it is of use."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from videoprose.models.duplicates import GRID, signature
from videoprose.models.shots import SIDE, Series, Span
from videoprose.models.signals import LUMA
from videoprose.models.steadying import runs, shifted

BLACK_LEVEL, BLACK_SHARE = 24, 0.98  # nearly all of a black frame is darker than this
FROZEN_CHANGE, FROZEN_SECONDS = 2.5, 1.0  # no place in a frozen picture changes by more levels, for so long
CAMERAS = ("still", "pan", "tilt", "zoom")
CAMERA_SPEED = 0.02  # of the picture in a second, below which a camera is still
BLOCKS = 4  # a side. The camera's movement is what most of them show


class FrameMeasures(NamedTuple):
    """A value for each frame."""

    is_black: Series
    change: Series  # from the frame before, as a share of the range
    is_repeat: Series
    camera: Series  # across, down and in, as shares of the picture
    grid: Series

    @classmethod
    def of(cls, thumbnails: Series) -> "FrameMeasures":
        grey = thumbnails @ LUMA
        before = shifted(grey, -1)
        change, shrink = np.abs(grey - before), shrinking(SIDE, GRID)
        is_black = (grey < BLACK_LEVEL).mean((1, 2)) >= BLACK_SHARE
        grid = (shrink @ grey @ shrink.T).round().astype(np.uint8)
        return cls(is_black, change.mean((1, 2)) / 255, change.max((1, 2)) < FROZEN_CHANGE, _camera(before, grey), grid)

    def of_span(self, span: Span, step: float) -> tuple[dict[str, float | str], str]:
        """Its measures, and its signature."""
        whole, later = slice(*span), slice(span[0] + 1, span[1])  # the first frame's change is the cut's
        seconds = max(1, span[1] - span[0] - 1) * step
        repeats = (end - start for start, end in runs(self.is_repeat[later]))
        frozen = sum(length for length in repeats if length * step >= min(FROZEN_SECONDS, seconds))
        speeds = np.abs(self.camera[later].sum(0)) / seconds
        measures: dict[str, float | str] = {
            "motion": round(float(self.change[later].sum()) / seconds, 3),
            "black": round(float(self.is_black[whole].mean()), 2),
            "frozen": round(frozen * step / seconds, 2),
            "camera": CAMERAS[int(np.argmax([CAMERA_SPEED, *speeds]))],
        }
        return measures, signature(self.grid[whole])


def sharpness(frame: Series) -> float:
    """The variance of the Laplacian."""
    grey = np.asarray(Image.fromarray(frame).convert("L"), np.float32)
    return float(np.var(grey[1:-1, :-2] + grey[1:-1, 2:] + grey[:-2, 1:-1] + grey[2:, 1:-1] - 4 * grey[1:-1, 1:-1]))


def shrinking(length: int, to: int) -> Series:
    """The matrix that resamples by area."""
    return np.eye(length, dtype=np.float32).repeat(to, 0).reshape(to, length, length).mean(1)


def _camera(before: Series, after: Series) -> Series:
    """By Lucas and Kanade's flow, in each block."""
    blur = np.exp(-np.square(np.subtract.outer(*[np.arange(SIDE, dtype=np.float32)] * 2)) / 2)
    blur /= blur.sum(1, keepdims=True)
    mean, gain = (blur @ each @ blur.T for each in ((before + after) / 2, after - before))
    down, across = np.gradient(mean, axis=(1, 2))
    pool = shrinking(SIDE, BLOCKS)
    xx, xy, yy, xt, yt = (
        (pool @ (first * second) @ pool.T).reshape(len(mean), -1)
        for first, second in ((across, across), (across, down), (down, down), (across, gain), (down, gain))
    )
    xx, yy = xx + 0.1, yy + 0.1  # so that a plain block shows no movement
    flow = np.stack([xy * yt - yy * xt, xy * xt - xx * yt]) / (xx * yy - xy**2) / SIDE
    shift = np.median(flow, 2)
    places = (np.indices((BLOCKS, BLOCKS))[::-1].reshape(2, 1, -1) + 0.5) / BLOCKS - 0.5
    zoom = np.median(((flow - shift[..., None]) * places).sum(0) / np.square(places).sum(0), 1)
    return np.stack([*shift, zoom], 1).astype(np.float32)
