"""Removing from a still camera's thumbnails what is no event: noise, a ticking clock, a change of light.

Frames are log brightness, [samples, height, width]. Footage that has none of these passes through as it is.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from videoprose.models.series import Series, shifted, true_runs

VISIBLE_CHANGE = 0.12
BACKGROUND_FACTOR = 4  # where leaves always change, it takes this many times their usual change
NOISE_FACTOR = 3  # times the change that nine pixels in ten stay under
NOISE_GROWTH = 1.15  # motion changes a picture more in a longer time, and noise doesn't
FEWEST_FOR_NOISE = 80  # samples; in fewer, steady motion can pass for it
LARGEST_CLOCK = 0.06  # of the picture
SWITCH_SECONDS = 1.6  # the longest that a light, an infrared filter or a slide takes to switch
PAUSE_SECONDS = 0.6  # twice this is still before and after a switch
LEAST_SWITCH = 0.004  # of the picture
SAME_EDGES = 0.5  # the correlation of one scene's edges under two lights


class Denoised(NamedTuple):
    frames: Series
    threshold: float  # the least change of a pixel that counts in them
    was_noisy: bool


def denoise(frames: Series) -> Denoised:
    """Blur the frames, and raise the threshold of change, if their noise would count as motion."""
    if NOISE_FACTOR * _noise_level(frames) <= VISIBLE_CHANGE:
        return Denoised(frames, VISIBLE_CHANGE, was_noisy=False)
    blurred = _box_blur(frames, 1)
    return Denoised(blurred, max(VISIBLE_CHANGE, NOISE_FACTOR * _noise_level(blurred)), was_noisy=True)


def mask_clock(frames: Series, step: float, threshold: float) -> Series:
    """Paint over a burnt-in clock. It changes every second and is still in between, which nothing alive is."""
    if len(frames) * step < 5:
        return frames
    ticks = _dilate(_dilate(pixel_change(frames, shifted(frames, -1)) > threshold, 1, 2), 2, 2)
    ticks_each_second = _dilate(ticks, 0, round(0.6 / step)).mean(0) > 0.8
    seconds_digit = ticks_each_second & (ticks.mean(0) < 1.5 * step)
    if not 0 < seconds_digit.mean() < LARGEST_CLOCK:
        return frames
    clock = _dilate(seconds_digit, 1, frames.shape[2] // 8) & ticks.any(0)  # the slower digits stand beside it
    return np.where(clock, np.median(frames[:, ::3, ::3], axis=(1, 2), keepdims=True), frames)


def remove_switches(frames: Series, step: float, threshold: float) -> Series:
    """Take out each change of light, and make a slide that fades in appear at once."""
    changes = pixel_change(frames, shifted(frames, -1))
    is_changing = (changes > pixel_thresholds(changes, threshold / 2)).mean((1, 2)) > LEAST_SWITCH
    pause = round(PAUSE_SECONDS / step)
    frames = frames.copy()
    for padded_first, padded_end in true_runs(_dilate(is_changing, 0, pause)):
        first, end = padded_first + pause - 1, padded_end - pause + 1
        if first < pause or end > len(frames) - pause or (end - first - 2) * step > SWITCH_SECONDS:
            continue
        before, after = frames[first].copy(), frames[end - 1].copy()
        if _is_relit(before, after):
            frames[first:end] = before
            frames[end:] += before - after
        elif end - first > 3 and _is_dissolve(frames[first:end], threshold):
            frames[first:end] = after
            frames[first : (first + end) // 2] = before
    return frames


def is_occupied(frames: Series, is_idle: Series) -> Series:
    """Say of each sample whether it lies between two views of the empty scene.

    Noise hides that someone who waits still stirs, but the scene then differs from the empty one. The empty scene is
    the idle stretch that the most others look like.
    """
    idle_runs = [(first, end) for first, end in true_runs(is_idle) if end - first > 3]
    occupied = np.zeros(len(frames), bool)
    if len(idle_runs) > 2:
        means = np.stack([frames[first:end].mean(0) for first, end in idle_runs])
        differences = np.array([(pixel_change(means, mean) > VISIBLE_CHANGE).mean((1, 2)) for mean in means])
        are_alike = differences < LEAST_SWITCH
        empty_runs = np.flatnonzero(are_alike[are_alike.sum(1).argmax()])
        for before, after in pairwise(empty_runs):
            occupied[idle_runs[before][1] : idle_runs[after][0]] = True
    return occupied


def pixel_thresholds(changes: Series, least: float) -> Series:
    """Return for each pixel the change that counts as motion. It is higher where the pixel always changes."""
    return np.maximum(least, BACKGROUND_FACTOR * np.quantile(changes, 0.2, axis=0))


def pixel_change(first: Series, second: Series) -> Series:
    """Return how much each pixel differs, less whatever most of the picture does, which is the camera's exposure."""
    difference = first - second
    exposure = np.median(difference.reshape(len(first), -1)[:, ::7], axis=1)
    return np.abs(difference - exposure[:, None, None])


def _noise_level(frames: Series) -> float:
    """Return the change that nine pixels in ten stay under in the calmer samples, or 0 if that change is no noise."""
    if len(frames) < FEWEST_FOR_NOISE:
        return 0

    def usual_and_largest(lag: int) -> Series:
        changes = pixel_change(frames[lag::3], frames[:-lag:3])
        return np.asarray(np.quantile(np.quantile(changes, [0.9, 0.98], axis=(1, 2)), 0.25, axis=1))

    usual, largest = usual_and_largest(2)
    usual_over_longer, _ = usual_and_largest(6)
    is_everywhere = largest < 2.5 * usual  # unlike a hand that keeps playing
    return float(usual) if is_everywhere and usual_over_longer < NOISE_GROWTH * usual < 0.4 else 0


def _is_relit(before: Series, after: Series) -> bool:
    """Say whether much of a picture is brighter or darker, with its edges where they were. Infrared may invert them."""
    both = np.stack([before, after])
    edges = (both - _box_blur(both, 3))[:, 3:-3, 3:-3].reshape(2, -1).clip(-VISIBLE_CHANGE, VISIBLE_CHANGE)
    if (np.abs(after - before) > VISIBLE_CHANGE / 2).mean() < 0.25 or not (edges.size and edges.std(1).all()):
        return False
    return bool(abs(np.corrcoef(edges)[0, 1]) > SAME_EDGES)


def _is_dissolve(frames: Series, threshold: float) -> bool:
    """Say whether each pixel goes straight to its new value. Under something that passes, it also comes back."""
    total_change, net_change = np.abs(np.diff(frames, axis=0)).sum(0), np.abs(frames[-1] - frames[0])
    has_changed = np.ptp(frames, axis=0) > threshold
    return bool(net_change[has_changed].sum() > 0.7 * total_change[has_changed].sum())


def _windows(values: Series, axis: int, radius: int) -> Series:
    """Return each value's neighbours on one axis, along a new last axis."""
    padding = [(radius, radius) if each == axis else (0, 0) for each in range(values.ndim)]
    return sliding_window_view(np.pad(values, padding, "edge"), 2 * radius + 1, axis)


def _box_blur(frames: Series, radius: int) -> Series:
    return _windows(_windows(frames, 1, radius).mean(-1), 2, radius).mean(-1)


def _dilate(flags: Series, axis: int, radius: int) -> Series:
    return np.asarray(_windows(flags, axis, radius).any(-1))
