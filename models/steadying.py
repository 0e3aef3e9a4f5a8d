"""A still camera's thumbnails without what is no event: noise, a ticking clock, a change of light.

Pictures are log brightness, [samples, height, width]. Footage that has none of these passes through as it is.
"""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Pictures = NDArray[Any]

VISIBLE_CHANGE = 0.12
RESTLESS_FACTOR = 4  # where leaves always change, it takes this many times their usual change
NOISE_FACTOR = 3  # times the change that nine pixels in ten stay under
NOISE_GROWTH = 1.15  # motion changes a picture more in a longer time, and noise doesn't
FEWEST_FOR_NOISE = 80  # samples; in fewer, steady motion can pass for it
LARGEST_CLOCK = 0.06  # of the picture
SWITCH_SECONDS = 1.6  # the longest that a light, an infrared filter or a slide takes
PAUSE_SECONDS = 0.6  # twice this is still before and after it
LEAST_SWITCH = 0.004  # of the picture
SAME_EDGES = 0.5  # the correlation, under another light


def denoised(light: Pictures) -> tuple[Pictures, float, bool]:
    """With the least change that counts in it, and whether it was noisy."""
    if NOISE_FACTOR * _noise(light) <= VISIBLE_CHANGE:
        return light, VISIBLE_CHANGE, False
    light = _blurred(light, 1)
    return light, max(VISIBLE_CHANGE, NOISE_FACTOR * _noise(light)), True


def without_clock(light: Pictures, step: float, visible: float) -> Pictures:
    """It changes every second, and is still in between, which nothing alive is."""
    if len(light) * step < 5:
        return light
    ticks = _grown(_grown(change(light, shifted(light, -1)) > visible, 1, 2), 2, 2)
    each_second = _grown(ticks, 0, round(0.6 / step)).mean(0) > 0.8
    seconds_digit = each_second & (ticks.mean(0) < 1.5 * step)
    if not 0 < seconds_digit.mean() < LARGEST_CLOCK:
        return light
    clock = _grown(seconds_digit, 1, light.shape[2] // 8) & ticks.any(0)  # the slower digits stand beside it
    return np.where(clock, np.median(light[:, ::3, ::3], axis=(1, 2), keepdims=True), light)


def without_switches(light: Pictures, step: float, visible: float) -> Pictures:
    """A change of light is taken out, and a slide that fades in comes at once."""
    steps = change(light, shifted(light, -1))
    changing = (steps > limits(steps, visible / 2)).mean((1, 2)) > LEAST_SWITCH
    pause = round(PAUSE_SECONDS / step)
    light = light.copy()
    for first, end in runs(_grown(changing, 0, pause)):
        first, end = first + pause - 1, end - pause + 1
        if first < pause or end > len(light) - pause or (end - first - 2) * step > SWITCH_SECONDS:
            continue
        before, after = light[first].copy(), light[end - 1].copy()
        if _is_relit(before, after):
            light[first:end] = before
            light[end:] += before - after
        elif end - first > 3 and _is_direct(light[first:end], visible):
            light[first:end] = after
            light[first : (first + end) // 2] = before
    return light


def occupied(light: Pictures, is_resting: Pictures) -> Pictures:
    """Noise hides that someone who waits still stirs. But the place differs from the empty one, and later does not.

    Empty is the rest that the most others look like.
    """
    rests, found = [(first, end) for first, end in runs(is_resting) if end - first > 3], np.zeros(len(light), bool)
    if len(rests) > 2:
        means = np.stack([light[first:end].mean(0) for first, end in rests])
        alike = np.array([(change(means, each) > VISIBLE_CHANGE).mean((1, 2)) < LEAST_SWITCH for each in means])
        for before, after in pairwise(np.flatnonzero(alike[alike.sum(1).argmax()])):
            found[rests[before][1] : rests[after][0]] = True
    return found


def runs(flags: Pictures) -> list[tuple[int, int]]:
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def limits(changes: Pictures, visible: float) -> Pictures:
    """For each pixel."""
    return np.maximum(visible, RESTLESS_FACTOR * np.quantile(changes, 0.2, axis=0))


def shifted(series: Pictures, by: int) -> Pictures:
    return series[(np.arange(len(series)) + by).clip(0, len(series) - 1)]


def change(first: Pictures, second: Pictures) -> Pictures:
    """Less whatever most of the picture does, which is the camera's exposure."""
    difference = first - second
    return np.abs(difference - np.median(difference.reshape(len(first), -1)[:, ::7], axis=1)[:, None, None])


def _noise(light: Pictures) -> float:
    if len(light) < FEWEST_FOR_NOISE:
        return 0
    changes = (change(light[lag::3], light[:-lag:3]) for lag in (2, 6))
    (near, most), (far, _) = (
        np.quantile(np.quantile(each, [0.9, 0.98], axis=(1, 2)), 0.25, axis=1) for each in changes
    )
    is_everywhere = most < 2.5 * near  # unlike a hand that keeps playing
    return float(near) if is_everywhere and far < NOISE_GROWTH * near < 0.4 else 0


def _is_relit(before: Pictures, after: Pictures) -> bool:
    """Much of it is brighter or darker, and its edges are where they were. Infrared may turn them round."""
    both = np.stack([before, after])
    details = (both - _blurred(both, 3))[:, 3:-3, 3:-3].reshape(2, -1).clip(-VISIBLE_CHANGE, VISIBLE_CHANGE)
    if (np.abs(after - before) > VISIBLE_CHANGE / 2).mean() < 0.25 or not (details.size and details.std(1).all()):
        return False
    return bool(abs(np.corrcoef(details)[0, 1]) > SAME_EDGES)


def _is_direct(light: Pictures, visible: float) -> bool:
    """Each pixel goes straight to its new value, as in a dissolve. Under something that passes, it also comes back."""
    path, net = np.abs(np.diff(light, axis=0)).sum(0), np.abs(light[-1] - light[0])
    moved = np.ptp(light, axis=0) > visible
    return bool(net[moved].sum() > 0.7 * path[moved].sum())


def _around(values: Pictures, axis: int, reach: int) -> Pictures:
    """Each one's neighbours, along a new last axis."""
    padding = [(reach, reach) if at == axis else (0, 0) for at in range(values.ndim)]
    return sliding_window_view(np.pad(values, padding, "edge"), 2 * reach + 1, axis)


def _blurred(light: Pictures, reach: int) -> Pictures:
    return _around(_around(light, 1, reach).mean(-1), 2, reach).mean(-1)


def _grown(flags: Pictures, axis: int, reach: int) -> Pictures:
    return np.asarray(_around(flags, axis, reach).any(-1))
