"""Cutting a video where its features change: the best cuts for each number of scenes, by dynamic programming."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from videoprose.models.rows import Rows

EVENNESS = 0.1  # where nothing changes much, prefer scenes of equal length


class Scenes:
    """Kernel temporal segmentation of a sequence of feature vectors, by their cosines."""

    def __init__(self, features: Rows) -> None:
        directions = features / np.linalg.norm(features, axis=1, keepdims=True).clip(min=1e-6)
        self._length = len(features)
        # totals[a, b] sums the cosines between the first a vectors and the first b.
        totals = np.pad((directions @ directions.T).astype(np.float64).cumsum(0).cumsum(1), (1, 0))
        edges = np.arange(self._length + 1)
        self._lengths = edges - edges[:, None]  # [start, end]
        within = np.diag(totals)[:, None] + np.diag(totals) - 2 * totals
        # A scene's cohesion is its length if all its vectors are alike, and about 1 if none are.
        self._cohesion = np.where(self._lengths > 0, within / self._lengths.clip(min=1), -np.inf)

    def edges(self, count: int, affinity: NDArray[np.floating[Any]] | None = None) -> list[int]:
        """Return where each of `count` scenes starts, and then where the last ends. If it is short, some are empty.

        `affinity` [count, vectors] is what each scene gains, on top of its cohesion, by holding each vector.
        """
        if count >= self._length:
            return [-(-scene * self._length // count) for scene in range(count + 1)]
        even = self._length / count
        scores = self._cohesion - EVENNESS * even * (self._lengths / even - 1) ** 2
        gains = (
            np.zeros((count, self._length + 1)) if affinity is None else np.pad(affinity.cumsum(1), ((0, 0), (1, 0)))
        )
        best, starts = scores[0] + gains[0], []  # best[end]: of the scenes so far, if the last stops at `end`
        for gain in gains[1:]:
            options = (best - gain)[:, None] + scores
            best = options.max(0) + gain
            starts.append(options.argmax(0))
        edges = [self._length]
        for start in reversed(starts):
            edges.append(int(start[edges[-1]]))
        return [0, *reversed(edges)]

    def of_each_vector(self, count: int) -> NDArray[np.int64]:
        """Return the number of the scene that each vector is in."""
        return np.repeat(np.arange(count), np.diff(self.edges(count)))

    def natural_counts(self, penalties: tuple[float, ...], most: int) -> list[int]:
        """Return, for each penalty, how many scenes there are if each must add at least that much cohesion."""
        best, totals = self._cohesion[0], []
        for _ in range(min(most, self._length)):
            totals.append(best[-1])
            best = (best[:, None] + self._cohesion).max(0)
        return [int(np.argmax(totals - penalty * np.arange(len(totals)))) + 1 for penalty in penalties]


def penalised_edges(features: NDArray[np.floating[Any]], penalty: float, longest: int) -> list[int]:
    """Return the edges of the best scenes of at most `longest` vectors, if each must add `penalty` in cohesion.

    Unlike `Scenes`, it takes time and memory linear in the vectors.
    """
    best, starts = np.zeros(len(features) + 1), np.zeros(len(features) + 1, int)
    sums = np.zeros((longest, features.shape[1]), np.float32)  # of the vectors from each recent start, kept in a ring
    for end, vector in enumerate(features, 1):
        direction = vector.astype(np.float32)
        sums[(end - 1) % longest] = 0
        sums += direction / max(np.linalg.norm(direction), 1e-6)
        options = np.arange(max(0, end - longest), end)
        totals = best[options] + np.square(sums).sum(1)[options % longest] / (end - options) - penalty
        best[end], starts[end] = totals.max(), options[totals.argmax()]
    edges = [len(features)]
    while edges[-1]:
        edges.append(int(starts[edges[-1]]))
    return edges[::-1]
