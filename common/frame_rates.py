"""Frame rates as exact fractions, from times that containers have rounded and recordings have left gaps in."""

from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

NTSC_RATES = [Fraction(1000 * rate, 1001) for rate in (12, 15, 24, 30, 48, 60, 120, 240)]
REGULAR_INTERVALS = 1.6  # one within this factor of the median is no gap. Film on a DVD alternates by 1.5


def exact_rate(rate: float, tolerance: float = 3e-4) -> Fraction:
    """Return the standard rate that is within a share `tolerance` of this one, or else a simple fraction near it."""
    nearest = min([Fraction(max(1, round(rate))), *NTSC_RATES], key=lambda standard: abs(standard - rate))
    if abs(nearest - rate) <= tolerance * rate:
        return nearest
    return Fraction(rate).limit_denominator(100) if rate >= 1 else 1 / Fraction(1 / rate).limit_denominator(100)


def nominal_rate(times: NDArray[Any]) -> float | None:
    """Return the rate at which frames with these times usually come, whatever their gaps. None if it is one frame."""
    intervals = np.diff(times)
    intervals = intervals[intervals > 0]
    if not len(intervals):
        return None
    median = np.sort(intervals)[(len(intervals) - 1) // 2]
    regular = intervals[(intervals < median * REGULAR_INTERVALS) & (intervals > median / REGULAR_INTERVALS)]
    return float(1 / regular.mean())
