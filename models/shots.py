"""Shot detection: where a video cuts, fades or dissolves, to the frame. Time and memory are linear in its length.

A cut is a change that covers the picture, stands out from the frames around it, and is explained neither by movement
nor by a change of light. A frame of a fade or a dissolve is a mix of an earlier frame and a later one. Brightness is in
levels, from 0 to 255.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from videoprose.models.series import FrameRange, Series, shifted, true_runs

INPUT_SIDE = 32  # of the square images that are given
SIDE = 16  # to which most comparisons shrink them
BLOCKS = 4  # to a side
PATCH_SIDE = 8
REPEAT_CHANGE = 0.5  # the mean change of a frame that is merely repeated, at most
FLAT_CONTRAST = 4.0  # the standard deviation of a frame that shows nothing
NEIGHBOUR_SECONDS = 1

# Chosen on long videos of MSR-VTT's training and validation clips, in favour of recall: a missed cut spoils a clip,
# and a false one only shortens it.
CUT_WEIGHTS = (5.3, 8.6, -3.7)  # of a logistic regression: see `_starts_a_scene`
CUT_SCORE = -0.5
LEAST_DISSIMILARITY = 0.2  # below it, the regression isn't asked
BLOCK_CHANGE, FEWEST_BLOCKS = 3.0, 7  # so many blocks change by so much at a cut
JUMP_CHANGE, JUMP_RATIO = 6.0, 4.0  # a cut inside a calm scene changes this much, and so many times the usual
BURST_RATIO = 2.0  # and so many times as much as the frames right beside it
BLEND_SECONDS = (0.1, 0.2, 0.35, 0.5, 0.75, 1.2)  # how far to look on either side of a frame
BLEND_CHANGE = 10.0  # between the two ends, as a root mean square
BLEND_ERROR = 0.2  # how far the frame may be from a true mix, as a share of that
BLEND_COVER = 0.4  # the share of the picture that must differ between the ends
SAME_SCENE = 0.75  # two frames that share more of their pattern than this are no ends of a transition
RELIT_ERROR = 0.3  # the share of their difference that a change of light leaves, if it explains it
OTHER_SCENE = 0.3  # the `_patch_mismatch` above which the ends of a mix show different things
FADED = 0.2  # the share of its contrast that is left at the dark or white end of a fade, at most


class FrameChanges(NamedTuple):
    """How each frame differs from those around it."""

    change: Series  # the mean difference from the frame before, beyond what a small movement explains
    is_cut: Series  # it is the first after a cut
    is_blend: Series  # it is part of a fade or a dissolve

    @classmethod
    def of(cls, images: Series, step: float) -> Self:
        """Compare RGB frames [count, INPUT_SIDE, INPUT_SIDE, 3] that are `step` seconds apart."""
        frames = (images[:, ::2, ::2] + images[:, 1::2, ::2] + images[:, ::2, 1::2] + images[:, 1::2, 1::2]) / 4
        block_changes = _block_changes(shifted(frames, -1), frames)
        is_cut = _find_cuts(images, frames, block_changes, step)
        return cls(block_changes.mean(1), is_cut, _find_blends(images, frames, step))


def find_shots(changes: FrameChanges) -> Iterator[FrameRange]:
    """Yield the runs of frames that hold no cut, fade or dissolve."""
    for start, end in pairwise([0, *np.flatnonzero(changes.is_cut).tolist(), len(changes.is_cut)]):
        for first, last in true_runs(~changes.is_blend[start:end]):
            yield start + first, start + last


def split_shot(length: int, shortest: int, longest: int) -> list[FrameRange]:
    """Split a shot of `length` frames into equal parts that are within the limits.

    Where equal parts would be too short, they are of the longest length, and the rest of the shot is dropped.
    """
    count = -(-length // longest)
    if length // count < shortest:
        count, length = count - 1, (count - 1) * longest
    return list(pairwise(length * part // max(count, 1) for part in range(count + 1)))


def _find_cuts(images: Series, frames: Series, block_changes: Series, step: float) -> Series:
    """Say of each frame whether it is the first after a cut. `frames` are the `images` at half the size."""
    change = block_changes.mean(1)
    dissimilarity = _dissimilarity(frames, change)
    is_flash, is_relit = np.zeros(len(frames), bool), np.zeros(len(frames), bool)
    sudden = np.flatnonzero(change > JUMP_CHANGE)
    if len(sudden):
        before, after = shifted(frames, -1)[sudden], shifted(frames, 1)[sudden]
        is_flash[sudden] = _block_changes(before, after).mean(1) < change[sudden] / 3
        is_relit[sudden] = _is_relit(before, frames[sudden], change[sudden])
    # Repeated frames are passed over, or footage of a low rate in a file of a high one would cut at every frame.
    is_new = (change > REPEAT_CHANGE) & ~is_flash & ~np.roll(is_flash, 1)
    is_wide = (block_changes > BLOCK_CHANGE).sum(1) >= FEWEST_BLOCKS  # not just a subtitle, a logo or a counter
    stands_out = (change > JUMP_CHANGE) | (dissimilarity > LEAST_DISSIMILARITY)

    patches = lru_cache(16)(lambda number: _patches(images[number]))
    mismatch = cache(lambda number: _patch_mismatch(patches(number - 1), patches(number)))
    reach = max(2, round(NEIGHBOUR_SECONDS / step))
    is_cut = np.zeros(len(frames), bool)
    for at in np.flatnonzero(is_new & is_wide & stands_out & ~is_relit).tolist():
        earlier = np.arange(at - 1, max(0, at - reach) - 1, -1)
        later = np.arange(at + 1, min(at + 1 + reach, len(frames)))
        sides = [side[is_new[side]] for side in (earlier, later)]  # the nearest frames first
        if _is_jump(change[at], [change[side] for side in sides]):
            is_cut[at] = True
        elif dissimilarity[at] > LEAST_DISSIMILARITY:
            usual_mismatch = _usual([[mismatch(number) for number in side[:3]] for side in sides])
            is_cut[at] = _starts_a_scene(dissimilarity[at], mismatch(at), usual_mismatch)
    return is_cut


def _is_jump(change: float, sides: list[Series]) -> bool:
    """Say whether a change is a lone spike among the changes on either side. That finds cuts inside one calm scene."""
    # The second largest is high in a burst of movement, such as a quick pan, and low beside a cut of two frames.
    adjacent = np.sort(np.concatenate([[0, 0], sides[0][:2], sides[1][:2]]))[-2]
    return bool(change > max(JUMP_CHANGE, JUMP_RATIO * _usual(sides), BURST_RATIO * adjacent))


def _starts_a_scene(dissimilarity: float, mismatch: float, usual_mismatch: float) -> bool:
    """Say whether a frame shows something else than the one before, however much is moving around it."""
    features = (dissimilarity, math.log(mismatch + 0.02), math.log(usual_mismatch + 0.02))
    return float(np.dot(CUT_WEIGHTS, features)) > CUT_SCORE


def _patch_mismatch(first_patches: Series, second_patches: Series) -> float:
    """Return how badly the `_patches` of each frame match any place in the other, from 0 to 1.

    Neither movement nor a change of light raises it much.
    """
    stride, size = PATCH_SIDE // 2, first_patches.shape[-1]
    mismatches = []
    for own, other in ((first_patches, second_patches), (second_patches, first_patches)):
        sought = own[::stride, ::stride].reshape(-1, size)
        weights = _dot(sought, sought)
        best_matches = (sought @ other.reshape(-1, size).T).max(1)
        mismatches.append(max(0, 1 - float(best_matches @ weights / ((weights**1.5).sum() + 1e-3))))
    return sum(mismatches) / 2


def _patches(image: Series) -> Series:
    """Return the patch at each place [rows, columns, values], with a mean of 0 and a length of up to 1."""
    windows = sliding_window_view(image, (PATCH_SIDE, PATCH_SIDE), (0, 1))
    channels = windows.reshape(*windows.shape[:3], -1)
    patterns = (channels - channels.mean(3, keepdims=True)).reshape(*windows.shape[:2], -1)
    # A plain patch stays short, and so counts for little.
    lengths = np.sqrt(np.square(patterns).sum(2, keepdims=True) + patterns.shape[2] * BLOCK_CHANGE**2)
    return np.asarray(patterns / lengths)


def _usual(sides: Sequence[Series | list[float]]) -> float:
    """Average the medians of the values on two sides of a frame. A lone one doesn't count: it may be another cut."""
    return float(np.mean([float(np.median(side)) for side in sides if len(side) > 1] or [0]))


def _dissimilarity(frames: Series, change: Series) -> Series:
    """Return each frame's change against its contrast, weighted by how little it correlates with the frame before."""
    patterns = (frames - frames.mean((1, 2), keepdims=True)).reshape(len(frames), -1)
    size = patterns.shape[1]
    contrast = np.sqrt(_dot(patterns, patterns) / size + FLAT_CONTRAST**2)
    earlier_contrast = shifted(contrast, -1)
    correlation = (_dot(patterns, shifted(patterns, -1)) / size + FLAT_CONTRAST**2) / contrast / earlier_contrast
    dissimilarity: Series = np.sqrt(2 * change / (contrast + earlier_contrast) * (1 - correlation).clip(0))
    return dissimilarity


def _block_changes(first: Series, second: Series) -> Series:
    """Compare each block of `second` with the most similar place within a pixel of it in `first`."""
    padded = np.pad(first, ((0, 0), (1, 1), (1, 1), (0, 0)), "edge")
    block_side = SIDE // BLOCKS
    sum_rows = np.eye(BLOCKS, dtype=np.float32).repeat(block_side, 1)
    sum_columns = np.eye(BLOCKS, dtype=np.float32).repeat(3 * block_side, 0)
    errors = []
    for down in range(3):
        for across in range(3):
            difference = np.abs(padded[:, down : down + SIDE, across : across + SIDE] - second)
            errors.append(sum_rows @ difference.reshape(-1, SIDE, 3 * SIDE) @ sum_columns)
    changes: Series = np.min(errors, 0).reshape(-1, BLOCKS**2) / (3 * block_side**2)
    return changes


def _is_relit(before: Series, after: Series, change: Series) -> Series:
    """Say of each pair whether most of its change goes once `before` is given the histogram of `after`."""
    first, second = before.reshape(len(before), -1, 3), after.reshape(len(after), -1, 3)
    matched = np.empty_like(first)
    np.put_along_axis(matched, first.argsort(1), np.sort(second, 1), 1)
    remaining = _block_changes(matched.reshape(before.shape), after).mean(1)
    first_contrast, second_contrast = first.std(1).mean(1), second.std(1).mean(1)
    keeps_contrast = np.minimum(first_contrast, second_contrast) > FADED * np.maximum(first_contrast, second_contrast)
    is_relit: Series = keeps_contrast & (remaining < np.minimum(change / 2, second_contrast / 5))
    return is_relit


def _find_blends(images: Series, frames: Series, step: float) -> Series:
    """Say of each frame whether it is part of a fade or a dissolve. `frames` are the `images` at half the size."""
    is_mix, is_mix_of_scenes = _find_mixes(frames, step)
    contrast = frames.std((1, 2)).mean(1)
    is_blend = np.zeros(len(frames), bool)
    for start, end in true_runs(is_mix):
        contrasts = contrast[max(0, start - 2) : end + 2]
        is_fade = contrasts.min() < FADED * contrasts.max()
        before, after = images[max(0, start - 1)], images[min(end, len(images) - 1)]
        is_dissolve = (
            is_mix_of_scenes[start:end].any() or _patch_mismatch(_patches(before), _patches(after)) > OTHER_SCENE
        )
        is_blend[start:end] = is_fade or is_dissolve  # otherwise the same scene only grew brighter or darker
    return is_blend


def _find_mixes(images: Series, step: float) -> tuple[Series, Series]:
    """Say of each frame whether it is a mix of an earlier and a later one, and whether those differ beyond light."""
    frames = images.reshape(len(images), -1)
    size = frames.shape[1]
    patterns = frames - frames.mean(1, keepdims=True)
    energies = _dot(patterns, patterns)
    is_mix, is_mix_of_scenes = np.zeros(len(frames), bool), np.zeros(len(frames), bool)
    for reach in {max(1, round(seconds / step)) for seconds in BLEND_SECONDS}:
        if len(frames) <= 2 * reach:
            continue
        first, middle, last = slice(None, -2 * reach), slice(reach, -reach), slice(2 * reach, None)
        # Project the middle frame onto the line from the first to the last.
        whole, part = frames[last] - frames[first], frames[middle] - frames[first]
        length = _dot(whole, whole).clip(1e-3)
        share = _dot(part, whole) / length
        error = np.sqrt((_dot(part, part) / length - share**2).clip(0))
        is_on_the_line = (length > size * BLEND_CHANGE**2) & (error < BLEND_ERROR) & (np.abs(share - 0.5) < 0.25)
        # A mix has less contrast than its ends, by a known amount. A slow pan, which is near the line too, loses none.
        before, after, product = energies[first], energies[last], _dot(patterns[first], patterns[last])
        expected_loss = share * (1 - share) * (before + after - 2 * product)
        loss = before + share * (after - before) - energies[middle]
        stronger, weaker = np.maximum(before, after).clip(size * FLAT_CONTRAST**2), np.minimum(before, after)
        ends_differ = product < SAME_SCENE * stronger
        # What is left of the difference once the stronger end is given the brightness and contrast of the other.
        scenes_differ = weaker - product**2 / stronger > RELIT_ERROR**2 * length
        for start in np.flatnonzero(is_on_the_line & ends_differ & (loss > 0.7 * expected_loss)):
            if (np.abs(whole[start]) > BLOCK_CHANGE).mean() < BLEND_COVER:
                continue  # a small thing that moves a little looks like a mix of its two places
            window = slice(start, start + 2 * reach + 1)
            shares = (frames[window] - frames[start]) @ whole[start] / length[start]
            is_between = np.abs(shares - 0.5) < 0.48
            is_mix[window] |= is_between
            is_mix_of_scenes[window] |= is_between & scenes_differ[start]
    return is_mix, is_mix_of_scenes


def _dot(first: Series, second: Series) -> Series:
    """Return the dot product of each pair of rows."""
    products: Series = np.einsum("ij,ij->i", first, second)
    return products
