"""Finding segments that show the same, however they were encoded or sized.

Locality-sensitive hashing finds the pairs that are worth comparing, so time grows little faster than their number.
"""

import base64
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

GRID, PARTS = 10, 4  # a signature is a grey picture of this side, for each part of the segment
TABLES, PROJECTIONS = 20, 14  # hash tables, and the random projections that make up each one's hash
BUCKET_WIDTH = 28  # levels along a projection, within which copies usually fall together
NEIGHBOURS = 3  # in its bucket, that each signature is compared with
MEAN_GAP, WORST_GAP, NOISE = 3.0, 16.0, 2.0  # levels, between copies
BATCH_SIZE = 10_000


def signature(grids: NDArray[np.uint8]) -> str:
    """Return a segment's signature, from evenly spaced grey pictures [count, GRID, GRID] of it."""
    parts = np.array_split(grids.repeat(PARTS, 0), PARTS)
    means = np.round([part.mean(0) for part in parts]).astype(np.uint8)
    return base64.b64encode(means.tobytes()).decode()


def group_duplicates(signatures: Iterable[str]) -> list[int]:
    """Return, for each signature, the number of the first one in its group."""
    data = bytearray()
    for each in signatures:
        data += base64.b64decode(each)
    vectors = np.frombuffer(data, np.uint8).reshape(-1, PARTS * GRID * GRID)
    parents = list(range(len(vectors)))  # a union-find forest

    def first_of(number: int) -> int:
        while parents[number] != number:
            parents[number] = parents[parents[number]]
            number = parents[number]
        return number

    for one, other in _close_pairs(vectors):
        low, high = sorted((first_of(one), first_of(other)))
        # Against the group's first too, or a slow change would chain unlike segments together.
        if low != high and _are_copies(vectors[[low]], vectors[[high]])[0]:
            parents[high] = low
    return list(map(first_of, range(len(vectors))))


def _close_pairs(vectors: NDArray[np.uint8]) -> list[tuple[int, int]]:
    """Return pairs of copies. Each table sorts by hash and then along one more projection, and compares neighbours."""
    if not len(vectors):
        return []
    random, size = np.random.default_rng(0), vectors.shape[1]
    found: set[tuple[int, int]] = set()
    for _ in range(TABLES):
        directions = random.standard_normal((size, PROJECTIONS + 1), np.float32) / size**0.5
        batches = (vectors[first : first + BATCH_SIZE] for first in range(0, len(vectors), BATCH_SIZE))
        projections = np.concatenate([batch @ directions for batch in batches])
        cells = np.floor(projections[:, :PROJECTIONS] / BUCKET_WIDTH + random.random(PROJECTIONS)).astype(np.int64)
        hashes = cells @ random.integers(1 << 50, size=PROJECTIONS)
        order = np.lexsort([projections[:, PROJECTIONS], hashes])
        for gap in range(1, NEIGHBOURS + 1):
            pairs = np.sort([order[:-gap], order[gap:]], 0).T
            pairs = pairs[hashes[pairs[:, 0]] == hashes[pairs[:, 1]]]
            for batch in np.array_split(pairs, 1 + len(pairs) // BATCH_SIZE):
                copies = batch[_are_copies(vectors[batch[:, 0]], vectors[batch[:, 1]])]
                found.update(map(tuple, copies.tolist()))
    return sorted(found)


def _are_copies(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Say of each pair whether they look alike and change alike. Stretches of one interview only look alike."""
    parts = first.reshape(len(first), PARTS, GRID * GRID).astype(np.float32)
    gaps = parts - second.reshape(parts.shape)
    look_alike = (np.abs(gaps).mean((1, 2)) <= MEAN_GAP) & (np.abs(gaps).max((1, 2)) <= WORST_GAP)
    return np.asarray(look_alike & (_change_over_time(gaps) <= NOISE + _change_over_time(parts) / 2))


def _change_over_time(parts: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray(np.abs(parts - parts.mean(1, keepdims=True)).max((1, 2)))
