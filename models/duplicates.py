"""Segments that show the same, however they were encoded or sized. No pair is compared unless it hashes alike."""

import base64
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

GRID, PARTS = 10, 4  # a signature is a grey picture of this side, for each part of the segment
TABLES, LINES, NEIGHBOURS = 20, 14, 3
STRETCH = 28  # levels along a line, within which copies usually fall together
MEAN_GAP, WORST_GAP, NOISE = 3.0, 16.0, 2.0  # levels, between copies
AT_ONCE = 10_000


def signature(grids: NDArray[np.uint8]) -> str:
    parts = np.array_split(grids.repeat(PARTS, 0), PARTS)
    return base64.b64encode(np.round([each.mean(0) for each in parts]).astype(np.uint8).tobytes()).decode()


def groups(signatures: Iterable[str]) -> list[int]:
    """For each, the number of the first in its group."""
    data = bytearray()
    for each in signatures:
        data += base64.b64decode(each)
    rows = np.frombuffer(data, np.uint8).reshape(-1, PARTS * GRID * GRID)
    firsts = list(range(len(rows)))

    def first_of(number: int) -> int:
        while firsts[number] != number:
            firsts[number] = firsts[firsts[number]]
            number = firsts[number]
        return number

    for one, other in _close_pairs(rows):
        low, high = sorted((first_of(one), first_of(other)))
        # Against the group's first too, or a slow change would chain unlike segments together.
        if low != high and _are_copies(rows[[low]], rows[[high]])[0]:
            firsts[high] = low
    return list(map(first_of, range(len(rows))))


def _close_pairs(rows: NDArray[np.uint8]) -> Iterable[tuple[int, int]]:
    """Each table sorts them by their stretches of random lines, then along one more, and compares neighbours."""
    random, found = np.random.default_rng(0), set[tuple[int, int]]()
    for _ in range(TABLES if len(rows) else 0):
        lines = random.standard_normal((rows.shape[1], LINES + 1), np.float32) / rows.shape[1] ** 0.5
        heights = np.concatenate([rows[at : at + AT_ONCE] @ lines for at in range(0, len(rows), AT_ONCE)])
        stretches = np.floor(heights[:, :LINES] / STRETCH + random.random(LINES)).astype(np.int64)
        buckets = stretches @ random.integers(1 << 50, size=LINES)
        order = np.lexsort([heights[:, LINES], buckets])
        for gap in range(1, NEIGHBOURS + 1):
            pairs = np.sort([order[:-gap], order[gap:]], 0).T
            pairs = pairs[buckets[pairs[:, 0]] == buckets[pairs[:, 1]]]
            for some in np.array_split(pairs, 1 + len(pairs) // AT_ONCE):
                found.update(map(tuple, some[_are_copies(rows[some[:, 0]], rows[some[:, 1]])].tolist()))
    return sorted(found)


def _are_copies(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> NDArray[Any]:
    """They must also change alike, or every stretch of one interview would be a copy of the first."""
    parts = first.reshape(len(first), PARTS, GRID * GRID).astype(np.float32)
    gaps = parts - second.reshape(parts.shape)
    own, apart = (np.abs(each - each.mean(1, keepdims=True)).max((1, 2)) for each in (parts, gaps))
    close: NDArray[Any] = (np.abs(gaps).mean((1, 2)) <= MEAN_GAP) & (np.abs(gaps).max((1, 2)) <= WORST_GAP)
    return close & (apart <= NOISE + own / 2)
