"""Finding the black bars around a picture: a letterbox, a pillarbox, or both.

A dark scene or a bright thing on black also has black margins. Bars differ from those in that they end in a straight
edge, stay in place, and are as deep on one side as on the other.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from videoprose.common.box import CropBox
from videoprose.models.series import Series

LIGHTEST_BAR = 32  # levels, of 255
LIT_MARGIN = 8  # a pixel is lit if it is so much lighter than the bars
LIT_SHARE = 0.35  # of a line, for it to be picture. Subtitles and logos in a bar light less of it
DARK_SHARE = 0.12  # of a line just outside a straight edge, at most
PIXELS_PER_LINE = 128  # that are looked at
THIN_BAR = 0.03  # of a side. So thin a bar, as tapes have, needs no partner
DEEPEST_BAR = 0.4


class Margin(NamedTuple):
    """The black on one side of one frame."""

    depth: int  # pixels
    is_straight: bool


Margins = tuple[Margin, Margin, Margin, Margin]  # left, right, top and bottom


def black_margins(grey: Series) -> Margins | None:
    """Measure the black on each side of a grey frame. None if too little of it is lit to tell."""
    height, width = grey.shape
    level = min(np.median(line) for line in (grey[0], grey[-1], grey[:, 0], grey[:, -1]))
    if level > LIGHTEST_BAR:
        return (Margin(0, False),) * 4
    threshold = level + LIT_MARGIN
    # Bars along one axis dim the lines of the other, so those are measured inside what has been found so far.
    top_and_bottom = _margins_of_rows(grey, threshold)
    rows = slice(top_and_bottom[0].depth, height - top_and_bottom[1].depth) if top_and_bottom else slice(None)
    left_and_right = _margins_of_rows(grey[rows].T, threshold)
    if left_and_right is None:
        return None
    top_and_bottom = _margins_of_rows(grey[:, left_and_right[0].depth : width - left_and_right[1].depth], threshold)
    return None if top_and_bottom is None else (*left_and_right, *top_and_bottom)


def picture_box(frames: Sequence[Margins | None], width: int, height: int) -> CropBox:
    """Return the box inside the bars that these frames of one shot share. Without bars it is the whole frame."""
    known = [margins for margins in frames if margins is not None]
    if not known:
        return CropBox(0, 0, width, height)
    left_margins, right_margins, top_margins, bottom_margins = zip(*known, strict=True)
    left, right = _bar_depths(left_margins, right_margins, width)
    top, bottom = _bar_depths(top_margins, bottom_margins, height)
    return CropBox(left, top, width - left - right, height - top - bottom)


def _margins_of_rows(grey: Series, threshold: float) -> tuple[Margin, Margin] | None:
    """Measure the black above and below the lit rows."""
    lit_shares = (grey[:, :: max(1, grey.shape[1] // PIXELS_PER_LINE)] > threshold).mean(1)
    if not (lit_shares > LIT_SHARE).any():
        return None

    def margin(shares: Series) -> Margin:
        depth = int((shares > LIT_SHARE).argmax())
        outside = shares[max(0, depth - _edge_width(len(shares)))]
        return Margin(depth, bool(outside < DARK_SHARE))

    return margin(lit_shares), margin(lit_shares[::-1])


def _bar_depths(first: Sequence[Margin], second: Sequence[Margin], side: int) -> tuple[int, int]:
    """Decide how deep the bars on two opposite sides are, from their margins in each frame."""
    depths = [min(margin.depth for margin in margins) for margins in (first, second)]
    are_bars = []
    for margins, depth in zip((first, second), depths, strict=True):
        in_place = [margin.is_straight and margin.depth <= depth + _edge_width(side) for margin in margins]
        are_bars.append(2 * sum(in_place) > len(in_place))
    if max(depths) > DEEPEST_BAR * side:
        return 0, 0
    if all(are_bars) and abs(depths[0] - depths[1]) <= THIN_BAR * side:
        return depths[0], depths[1]
    shallower = int(depths[1] < depths[0])
    if are_bars[shallower] and depths[shallower] > THIN_BAR * side:
        return depths[shallower], depths[shallower]  # on the other side, the picture is dark where it meets its bar
    thin = [depth if is_bar and depth <= THIN_BAR * side else 0 for depth, is_bar in zip(depths, are_bars, strict=True)]
    return thin[0], thin[1]


def _edge_width(side: int) -> int:
    """Return over how many pixels scaling and compression smear an edge."""
    return max(2, side // 180)
