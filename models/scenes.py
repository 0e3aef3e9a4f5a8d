"""Cutting a video where its features change: the best cuts for each number of scenes, by dynamic programming."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from videoprose.models.rows import Rows

EVENNESS = 0.1  # where nothing changes much, prefer scenes of equal length


class Scenes:
    def __init__(self, rows: Rows) -> None:
        directions = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-6)
        self._rows = len(rows)
        # totals[a, b] sums the cosines between the first a rows and the first b.
        totals = np.pad((directions @ directions.T).astype(np.float64).cumsum(0).cumsum(1), (1, 0))
        edges = np.arange(self._rows + 1)
        self._lengths = edges - edges[:, None]  # [start, end]
        within = np.diag(totals)[:, None] + np.diag(totals) - 2 * totals
        # A scene's cohesion is its length if all its rows are alike, and about 1 if none are.
        self._cohesion = np.where(self._lengths > 0, within / self._lengths.clip(min=1), -np.inf)

    def edges(self, count: int, affinity: NDArray[np.floating[Any]] | None = None) -> list[int]:
        """The first row of each of `count` scenes, and then the number of rows. With too few rows, some are empty.

        `affinity` [count, rows] is what each scene gains, on top of its cohesion, by holding each row.
        """
        if count >= self._rows:
            return [-(-scene * self._rows // count) for scene in range(count + 1)]
        even = self._rows / count
        merit = self._cohesion - EVENNESS * even * (self._lengths / even - 1) ** 2
        gains = np.zeros((count, self._rows + 1)) if affinity is None else np.pad(affinity.cumsum(1), ((0, 0), (1, 0)))
        best, starts = merit[0] + gains[0], []  # best[end]: of the scenes so far, if the last stops at `end`
        for gain in gains[1:]:
            options = (best - gain)[:, None] + merit
            best = options.max(0) + gain
            starts.append(options.argmax(0))
        edges = [self._rows]
        for start in reversed(starts):
            edges.append(int(start[edges[-1]]))
        return [0, *reversed(edges)]

    def of_each_row(self, count: int) -> NDArray[np.int64]:
        """The number of each row's scene."""
        return np.repeat(np.arange(count), np.diff(self.edges(count)))

    def natural_counts(self, prices: tuple[float, ...], most: int) -> list[int]:
        """How many scenes there are if each must add at least its price in cohesion."""
        best, totals = self._cohesion[0], []
        for _ in range(min(most, self._rows)):
            totals.append(best[-1])
            best = (best[:, None] + self._cohesion).max(0)
        return [int(np.argmax(totals - price * np.arange(len(totals)))) + 1 for price in prices]


def priced_edges(rows: NDArray[np.floating[Any]], price: float, longest: int) -> list[int]:
    """The edges of the best scenes of at most `longest` rows, if each must add `price` in cohesion.

    Unlike `Scenes`, it takes time and memory linear in the rows.
    """
    best, starts = np.zeros(len(rows) + 1), np.zeros(len(rows) + 1, int)
    sums = np.zeros((longest, rows.shape[1]), np.float32)  # of the rows from each recent start, kept in a ring
    for end, row in enumerate(rows, 1):
        direction = row.astype(np.float32)
        sums[(end - 1) % longest] = 0
        sums += direction / max(np.linalg.norm(direction), 1e-6)
        options = np.arange(max(0, end - longest), end)
        totals = best[options] + np.square(sums).sum(1)[options % longest] / (end - options) - price
        best[end], starts[end] = totals.max(), options[totals.argmax()]
    edges = [len(rows)]
    while edges[-1]:
        edges.append(int(starts[edges[-1]]))
    return edges[::-1]
