"""Scores of sentences that have times: SODA_c (Fujita et al., 2020), and the 2018 ActivityNet challenge's."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from videoprose.eval import pooled
from videoprose.eval.cider import Cider

THRESHOLDS = (0.3, 0.5, 0.7, 0.9)
NONSENSE = "qzxjkvwq"  # what the challenge scores a prediction against when it overlaps no reference

Events = Sequence[tuple[float, float, str]]  # each a start and an end in seconds, and a sentence
MeteorCounts = Callable[[str, str], pooled.Counts]  # of a hypothesis against a reference


class Timed(NamedTuple):
    """By video."""

    predictions: Mapping[str, Events]
    references: Mapping[str, Sequence[Events]]  # as each annotator divided it


def _spans(events: Events) -> NDArray[np.float64]:
    return np.array([event[:2] for event in events], float).reshape(-1, 2)


def _overlaps(start: float, end: float, spans: NDArray[np.float64]) -> NDArray[np.float64]:
    """IoU with each span. The official scripts' 1e-8 decides the cases that lie exactly on a threshold."""
    shared = (np.minimum(end, spans[:, 1]) - np.maximum(start, spans[:, 0])).clip(0)
    return np.asarray(shared / (end - start + spans[:, 1] - spans[:, 0] - shared + 1e-8))


def covered(events: Events, by: Events) -> NDArray[np.float64]:
    """Return, at each threshold, the share of `events` whose IoU with one of `by` is above it: recall, or precision."""
    spans = _spans(by)
    best = np.array([_overlaps(start, end, spans).max(initial=0) for start, end, _ in events] or [0])
    return np.array([100 * np.mean(best > threshold) for threshold in THRESHOLDS])


def soda_c(predictions: Events, references: Events, counts: MeteorCounts) -> float:
    """Return SODA_c: the F-measure of the best ordered matching, where a pair is worth its IoU times its METEOR."""
    references = sorted(references, key=lambda event: event[0])
    spans = _spans(references)
    best = np.zeros(len(references) + 1)  # the greatest total so far, by how many references may be used
    for start, end, sentence in sorted(predictions, key=lambda event: event[0]):
        worth = _overlaps(start, end, spans)
        for at in np.flatnonzero(worth).tolist():
            # The authors' code gives METEOR the reference as its hypothesis, and published scores follow it.
            worth[at] *= pooled.meteor(counts(references[at][2], sentence))
        best[1:] = np.maximum.accumulate(np.maximum(best[1:], best[:-1] + worth))
    return float(2 * best[-1] / (len(predictions) + len(references)))


def challenge(predictions: Events, references: Events, counts: MeteorCounts) -> NDArray[np.float64]:
    """METEOR and CIDEr at each threshold, with the video's overlapping pairs as the corpus."""
    scores, spans = np.zeros((2, len(THRESHOLDS))), _spans(references)
    for column, threshold in enumerate(THRESHOLDS if predictions else ()):
        pairs = []
        for start, end, sentence in predictions:
            reached = map(int, np.flatnonzero(_overlaps(start, end, spans) >= threshold))
            pairs += [(sentence, reference) for reference in [references[at][2] for at in reached] or [NONSENSE]]
        cider = Cider([[reference.split()] for _, reference in pairs])
        scores[0, column] = pooled.meteor(np.sum([counts(*pair) for pair in pairs], 0))
        scores[1, column] = np.mean([cider.score(at, sentence.split()) for at, (sentence, _) in enumerate(pairs)])
    return scores
