"""Measures of a span of video: how much it moves, how sharp it is, and whether it is black or frozen.

They are taken from the picture inside any black bars, at times that don't depend on the frame rate. Brightness is in
levels, from 0 to 255.
"""

from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from videoprose.models import camera, duplicates
from videoprose.models.series import Series, area_resampler, gaussian_blur, shifted, true_runs

Measures = dict[str, float | str]

SAMPLES_PER_SECOND = 15  # at most
SIDE = 32  # of the images in which change is measured
SHARPNESS_SIDE = 256  # the shorter one, at most
BLACK_LEVEL, BLACK_RANGE = 24, 10  # a black frame is this dark on average, and its parts differ by less than this
FAST_CHANGE = 0.15  # from one sample to the next, against the picture's contrast
FROZEN_SECONDS, AVERAGED_SECONDS = 1.0, 0.22
FROZEN_CHANGE = 1.8  # a smaller change of one place may be the encoder's, even in a clean picture
NOISE_PEAK = 4.2  # the largest change that noise makes, against the upper quartile of its changes
HEAVIEST_NOISE = 4.5  # that quartile, at most


class SampleMeasures(NamedTuple):
    """Values for each sample: a frame that is on screen at one of the sampling times."""

    times: Series  # at which it appears, in seconds
    is_black: Series
    change: Series  # the mean difference from the sample before, as a share of the range
    unchanged_since: Series  # a time about a second earlier, if the picture was the same then; or else its own time
    camera_since: Series  # the time of the sample that `camera_step` compares it with; NaN if it has no step
    camera_step: Series  # see `camera.camera_steps`
    grid: Series  # see `duplicates.signature`

    @classmethod
    def of(cls, images: Series, times: Series, end: float) -> Self:
        """Measure the samples of one shot, which lasts until `end`. They are grey squares of `camera.SIDE`."""
        halve, to_grid = area_resampler(camera.SIDE, SIDE), area_resampler(SIDE, duplicates.GRID)
        small = halve @ images @ halve.T
        change = np.abs(small - shifted(small, -1)).mean((1, 2)) / 255
        blur = gaussian_blur(SIDE, 0.8)  # against noise
        is_black = (small.mean((1, 2)) < BLACK_LEVEL) & (np.ptp(blur @ small @ blur.T, axis=(1, 2)) < BLACK_RANGE)

        # A slow camera shows only over a longer time, and a fast one can be followed only over a short one.
        is_fast = 255 * change > FAST_CHANGE * small.std((1, 2)).clip(BLACK_RANGE)
        compared = np.flatnonzero(is_fast | is_on_screen_at_ticks(times, end, camera.PAIRS_PER_SECOND))
        camera_since, camera_step = np.full(len(times), np.nan), np.zeros((len(times), 3), np.float32)
        if len(compared) > 1:
            camera_since[compared[1:]] = times[compared[:-1]]
            camera_step[compared[1:]] = camera.camera_steps(images[compared[:-1]], images[compared[1:]])

        earlier = (times.searchsorted(times - FROZEN_SECONDS + 1e-3, "right") - 1).clip(0)
        travelled = np.abs(np.nan_to_num(camera_step)).sum(1).cumsum()  # a pan over fine texture looks like noise
        is_unchanged = travelled - travelled[earlier] < 0.01
        calmed = _recent_mean(small, times)
        halfway = (earlier + np.arange(len(times))) // 2  # what swings may be back in its place after a second
        for reference in (earlier, halfway):
            is_unchanged &= _differs_only_by_noise(calmed[reference], calmed)
        unchanged_since = np.where(is_unchanged, times[earlier], times)
        grid = (to_grid @ small @ to_grid.T).round().astype(np.uint8)
        return cls(times, is_black, change, unchanged_since, camera_since, camera_step, grid)

    def of_span(self, start: float, end: float) -> tuple[Measures, str]:
        """Return the measures of a span that starts and ends with a frame, and its signature."""
        first = max(0, int(self.times.searchsorted(start + 1e-3, "right")) - 1)
        stop = max(first + 1, int(self.times.searchsorted(end - 1e-3)))
        # A sample from before the start may be of another shot.
        first += int(self.times[first] < start - 1e-3 and stop - first > 1)
        own = SampleMeasures(*(series[first:stop] for series in self))
        edges = np.concatenate([[start], own.times[1:], [end]])
        has_step = own.camera_since >= start - 1e-3
        movement = camera.describe_camera(own.camera_step[has_step], (own.times - own.camera_since)[has_step])
        measures: Measures = {
            "motion": round(float(own.change[1:].sum() / max(own.times[-1] - own.times[0], (end - start) / 2)), 3),
            "black": round(float(np.average(own.is_black, weights=np.diff(edges))), 2),
            "frozen": round(_frozen_share(own.unchanged_since, edges), 2),
            "camera": movement.movement,
        }
        if movement.direction:
            measures["camera_direction"] = movement.direction
        evenly_spaced = edges.searchsorted(np.linspace(start, end, 4 * len(edges), endpoint=False), "right") - 1
        return measures, duplicates.signature(own.grid[evenly_spaced])


def are_complete(measures: Measures) -> bool:
    """Say whether stored measures have all that a clip is planned from."""
    return "source_fps" in measures


def is_on_screen_at_ticks(times: Series, end: float, ticks_per_second: float) -> Series:
    """Say of each frame whether it is on screen at any of these evenly spaced moments. The last stays until `end`."""
    ticks_so_far = np.floor(np.append(times, end) * ticks_per_second + 0.7)  # no usual rate has a frame start on one
    return np.asarray(np.diff(ticks_so_far) > 0)


def sharpness(grey: Series) -> float:
    """Return the variance of the Laplacian of a grey image, after shrinking it to `SHARPNESS_SIDE`."""
    image = Image.fromarray(grey)
    scale = min(1, SHARPNESS_SIDE / min(image.size))
    size = max(3, round(image.width * scale)), max(3, round(image.height * scale))
    small = np.asarray(image.resize(size, Image.Resampling.BILINEAR, reducing_gap=2), np.float32)
    neighbours = small[1:-1, :-2] + small[1:-1, 2:] + small[:-2, 1:-1] + small[2:, 1:-1]
    return float(np.var(neighbours - 4 * small[1:-1, 1:-1]))


def _recent_mean(images: Series, times: Series) -> Series:
    """Average each image with those of the last `AVERAGED_SECONDS`, which takes out much of their grain."""
    firsts = times.searchsorted(times - AVERAGED_SECONDS)
    return np.stack([images[first : last + 1].mean(0) for last, first in enumerate(firsts)])


def _differs_only_by_noise(first: Series, second: Series) -> Series:
    """Say of each pair whether no place changes more than its noise would have it. Noise is alike all over."""
    difference = second - first
    # Between neighbouring pixels, so that a change of light or a large movement isn't taken for noise.
    fine = np.abs(np.diff(difference, axis=2)).reshape(len(first), -1) / np.sqrt(2)
    noise = np.quantile(fine, 0.75, axis=1).clip(max=HEAVIEST_NOISE)
    return np.asarray(np.abs(difference).max((1, 2)) < np.maximum(FROZEN_CHANGE, NOISE_PEAK * noise))


def _frozen_share(unchanged_since: Series, edges: Series) -> float:
    """Return the share of a span that is frozen. Its samples are on screen from each of the `edges` to the next."""
    seconds = edges[-1] - edges[0]
    is_frozen = np.zeros(len(unchanged_since), bool)
    long_enough = edges[1:] - unchanged_since >= 0.9 * min(FROZEN_SECONDS, seconds)
    for first, stop in true_runs(long_enough):
        since = int(edges.searchsorted(unchanged_since[first] + 1e-3, "right")) - 1
        is_frozen[max(0, since) : stop] = True
    return float(np.diff(edges)[is_frozen].sum() / seconds)
