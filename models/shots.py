"""Shots, to the frame: where a video cuts, fades or dissolves. Time and memory are linear in its length."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from videoprose.models.steadying import runs, shifted

Series = NDArray[Any]
Span = tuple[int, int]  # in frames

SIDE = 32  # of the square thumbnails
STILL = 0.5  # levels by which a frame that is merely repeated differs, on average
FLAT = 4.0  # the contrast, in levels, of a frame that shows nothing
NEIGHBOUR_SECONDS = 1
# Chosen on a long video of MSR-VTT's validation clips. A missed cut spoils a clip, and a false one only shortens it.
CUT_UNLIKENESS = 0.39  # beyond half that of the frames around it
BLOCK_CHANGE, FEWEST_BLOCKS = 3.0, 7  # of 16
JUMP_CHANGE, JUMP_RATIO = 6.0, 5.0  # a cut inside a calm scene: levels, and times the change of those frames
BLEND_SECONDS = (0.1, 0.2, 0.35, 0.5, 0.75, 1.2)  # on either side of a frame
BLEND_CHANGE, BLEND_ERROR, BLEND_LIKENESS = 10.0, 0.2, 0.75


class Transitions(NamedTuple):
    change: Series  # from the frame before, beyond what a small movement explains
    unlikeness: Series  # the same against their contrast, and by how little their shapes agree
    is_wide: Series  # it isn't confined to a subtitle, a logo or a counter
    is_flash: Series  # the frame after it is like the one before
    is_blend: Series

    @classmethod
    def of(cls, thumbnails: Series, step: float) -> "Transitions":
        """Of frames [count, SIDE, SIDE, 3] that are `step` seconds apart."""
        frames = _halved(thumbnails)
        before, after = shifted(frames, -1), shifted(frames, 1)
        change = (blocks := _changes(before, frames)).mean(1)
        is_wide = (blocks > BLOCK_CHANGE).sum(1) >= FEWEST_BLOCKS
        sudden, is_flash = np.flatnonzero(change > JUMP_CHANGE), np.zeros(len(change), bool)
        is_flash[sudden] = _changes(before[sudden], after[sudden]).mean(1) < change[sudden] / 3
        return cls(change, _unlikeness(frames, change), is_wide, is_flash, _blends(frames, step))

    def shots(self, step: float) -> Iterator[Span]:
        """The runs of frames that hold no transition."""
        is_new = (self.change > STILL) & ~self.is_flash & ~np.roll(self.is_flash, 1)
        reach, cuts = max(2, round(NEIGHBOUR_SECONDS / step)), []
        stands_out = (self.change > JUMP_CHANGE) | (self.unlikeness > CUT_UNLIKENESS)
        for at in np.flatnonzero(is_new & self.is_wide & stands_out).tolist():
            sides = np.arange(max(0, at - reach), at), np.arange(at + 1, min(at + 1 + reach, len(is_new)))
            moving = [side[is_new[side]] for side in sides]
            is_cut = self.unlikeness[at] > CUT_UNLIKENESS + _usual(self.unlikeness, moving) / 2
            if is_cut or self.change[at] > max(JUMP_CHANGE, JUMP_RATIO * _usual(self.change, moving)):
                cuts.append(at)
        for start, end in pairwise([0, *cuts, len(is_new)]):
            yield from ((start + first, start + last) for first, last in runs(~self.is_blend[start:end]))


def pieces(shot: Span, shortest: int, longest: int) -> list[Span]:
    """Of equal length; or where that would leave them too short, the longest that fit, and not the rest."""
    start, length = shot[0], shot[1] - shot[0]
    count = -(-length // longest)
    if length // count < shortest:
        count, length = count - 1, (count - 1) * longest
    return list(pairwise(start + length * part // max(count, 1) for part in range(count + 1)))


def _usual(series: Series, sides: list[Series]) -> float:
    """By medians, and not of a lone frame, since another cut may lie near."""
    return float(np.mean([np.median(series[side]) for side in sides if len(side) > 1] or [0]))


def _unlikeness(frames: Series, change: Series) -> Series:
    shapes = (frames - frames.mean((1, 2), keepdims=True)).reshape(len(frames), -1)
    contrast = np.sqrt(_dot(shapes, shapes) / shapes.shape[1] + FLAT**2)
    earlier = shifted(contrast, -1)
    correlation = (_dot(shapes, shifted(shapes, -1)) / shapes.shape[1] + FLAT**2) / contrast / earlier
    unlikeness: Series = np.sqrt(2 * change / (contrast + earlier) * (1 - correlation).clip(0))
    return unlikeness


def _changes(first: Series, second: Series) -> Series:
    """Each of 16 blocks is compared with the likest place near it."""
    side, padded = SIDE // 2, np.pad(first, ((0, 0), (1, 1), (1, 1), (0, 0)), "edge")
    moved = (padded[:, down : down + side, across : across + side] for down in range(3) for across in range(3))
    blocks = (
        np.kron(np.eye(4), np.ones((4, 1))).astype(np.float32),
        np.kron(np.eye(4), np.ones((12, 1))).astype(np.float32),
    )
    errors = [blocks[0].T @ np.abs(each - second).reshape(-1, side, 3 * side) @ blocks[1] for each in moved]
    changes: Series = np.min(errors, 0).reshape(-1, 16) / 48
    return changes


def _halved(frames: Series) -> Series:
    return (frames[:, ::2, ::2] + frames[:, 1::2, ::2] + frames[:, ::2, 1::2] + frames[:, 1::2, 1::2]) / 4


def _blends(thumbnails: Series, step: float) -> Series:
    """A frame of a fade or a dissolve is a mix of an earlier frame and a later one, which are unlike each other."""
    frames, is_blend = thumbnails.reshape(len(thumbnails), -1), np.zeros(len(thumbnails), bool)
    shapes = frames - frames.mean(1, keepdims=True)
    size, energies = frames.shape[1], _dot(shapes, shapes)
    for reach in {max(1, round(seconds / step)) for seconds in BLEND_SECONDS}:
        if len(frames) <= 2 * reach:
            continue
        first, last = slice(None, -2 * reach), slice(2 * reach, None)
        whole, part = frames[last] - frames[first], frames[reach:-reach] - frames[first]
        length = _dot(whole, whole).clip(1e-3)
        share = _dot(part, whole) / length
        error = np.sqrt((_dot(part, part) / length - share**2).clip(0))
        before, after, product = energies[first], energies[last], _dot(shapes[first], shapes[last])
        likeness = product / np.maximum(before, after).clip(size * FLAT**2)
        # A mix has less contrast than its parts, by so much. A slow pan, which looks like a mix too, loses none.
        dip, lost = (
            share * (1 - share) * (before + after - 2 * product),
            before + share * (after - before) - energies[reach:-reach],
        )
        is_mix = (
            (length > size * BLEND_CHANGE**2) & (error < BLEND_ERROR) & (likeness < BLEND_LIKENESS) & (lost > 0.7 * dip)
        )
        for start in np.flatnonzero(is_mix & (np.abs(share - 0.5) < 0.25)):
            shares = (frames[start : start + 2 * reach + 1] - frames[start]) @ whole[start] / length[start]
            is_blend[start : start + 2 * reach + 1] |= np.abs(shares - 0.5) < 0.48
    return is_blend


def _dot(first: Series, second: Series) -> Series:
    products: Series = np.einsum("ij,ij->i", first, second)
    return products
