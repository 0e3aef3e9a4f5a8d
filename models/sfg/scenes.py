"""Cutting a video where its features change: the best cuts for each number of scenes, by dynamic programming."""

import numpy as np
from numpy.typing import NDArray

from videoprose.models.batch import Rows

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

    def of_each_row(self, count: int) -> NDArray[np.int64]:
        """The number of each row's scene, among `count` that run in order."""
        if count >= self._rows:
            return np.arange(self._rows) * count // self._rows
        even = self._rows / count
        merit = self._cohesion - EVENNESS * even * (self._lengths / even - 1) ** 2
        best, starts = merit[0], []  # best[end]: of the scenes so far, if the last stops at `end`
        for _ in range(count - 1):
            options = best[:, None] + merit
            best = options.max(0)
            starts.append(options.argmax(0))
        scene, end = np.zeros(self._rows, np.int64), self._rows
        for start in reversed(starts):
            end = start[end]
            scene[end:] += 1
        return scene

    def natural_counts(self, prices: tuple[float, ...], most: int) -> list[int]:
        """How many scenes there are if each must add at least its price in cohesion."""
        best, totals = self._cohesion[0], []
        for _ in range(min(most, self._rows)):
            totals.append(best[-1])
            best = (best[:, None] + self._cohesion).max(0)
        return [int(np.argmax(totals - price * np.arange(len(totals)))) + 1 for price in prices]
