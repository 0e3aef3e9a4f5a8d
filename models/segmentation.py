"""Temporal segmentation: where something happens in a video, and which frames show it.

Blank stretches are left out. So is the idle time of a still camera, between one event and the next. What remains is
cut where its features change. Ranges count the samples of `frame_statistics.py`. Time and memory are linear in the
video's length.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from videoprose.models.frame_statistics import LIVING_MOTION, FrameStatistics
from videoprose.models.scenes import penalised_edges
from videoprose.models.series import FrameRange, Series, true_runs

LONGEST_SECONDS = 60
LONG_BLANK_SECONDS = 3  # a shorter one may be a fade inside a scene
CUT_JUMP = 0.2  # the share of the picture that a cut changes, at the least
STILL_SHOT_SECONDS = 30  # in a shorter shot of an edited video, a pause is part of the scene
STILL_JUMP = 0.1
LEAST_IDLE = 0.1  # of a shot, for it to be told as events
LEAST_EVENT_MOTION, MOST_EVENT_MOTION = 0.002, 0.01  # bounds on the share of the picture that an event must change
EVENT_SECONDS = 1.0  # a single change, as of a slide, shows as motion for less than this
SLIDE_SECONDS = 3  # for which a slide stays, at the least
SLIDE_JUMP = 0.01  # the share of the picture that the next slide changes
SPEAKER_JUMP = 0.03  # the most that a speaker in a corner does


class Segmenter:
    def __init__(
        self, statistics: FrameStatistics, step: float, features: NDArray[np.floating[Any]], times: Series
    ) -> None:
        """`features` has a vector for the frame at each of these evenly spaced `times`."""
        self._statistics, self._step, self._features = statistics, step, features
        self._feature_samples = (times / step).astype(int).clip(max=len(statistics) - 1)

    def segments(self, penalty: float, longest: float = LONGEST_SECONDS) -> list[FrameRange]:
        """Return the segments in order. A cut must gain `penalty`, in seconds times the dissimilarity of its sides."""
        segments: list[FrameRange] = []
        for shown in self._without_blanks():
            for active in self._without_idle_time(shown):
                for slide in self._slides(active):
                    segments += map(self._trimmed, self._scenes(slide, penalty, longest))
        return [(start, end) for start, end in segments if start < end]

    def merged(self, segments: list[FrameRange], most: int) -> list[FrameRange]:
        """Merge neighbours until `most` are left, first those that are shortest and most alike (Ward's criterion)."""
        segments = list(segments)
        means = [self._features[self._features_in(segment)].mean(0, dtype=np.float32) for segment in segments]

        def cost(at: int) -> float:
            first, second = (end - start for start, end in segments[at : at + 2])
            return first * second / (first + second) * float(np.square(means[at] - means[at + 1]).sum())

        costs = [cost(at) for at in range(len(segments) - 1)]
        while len(segments) > most:
            at = int(np.argmin(costs))
            lengths = [end - start for start, end in segments[at : at + 2]]
            means[at : at + 2] = [np.average(means[at : at + 2], 0, lengths)]
            segments[at : at + 2] = [(segments[at][0], segments[at + 1][1])]
            del costs[at]
            for neighbour in (at - 1, at):
                if 0 <= neighbour < len(costs):
                    costs[neighbour] = cost(neighbour)
        return segments

    def frames(self, segment: FrameRange, count: int) -> list[int]:
        """Choose the samples to show of a segment: the middles of equal parts, or the nearest usable ones."""
        start, end = segment
        usable = start + np.flatnonzero(~self._statistics.unusable[start:end])
        middles = start + (2 * np.arange(count) + 1) * (end - start) // (2 * count)
        return [int(usable[np.abs(usable - middle).argmin()]) for middle in middles]

    def _without_blanks(self) -> Iterator[FrameRange]:
        blanks = [run for run in true_runs(self._statistics.blank) if self._seconds(run) >= LONG_BLANK_SECONDS]
        return _gaps_between(blanks, (0, len(self._statistics)))

    def _without_idle_time(self, stretch: FrameRange) -> Iterator[FrameRange]:
        """Yield the events of each shot that has idle time, and the stretches between such shots whole."""
        start, end = stretch
        long_seconds = min(STILL_SHOT_SECONDS, 0.8 * self._seconds((0, len(self._statistics))))
        for shot in shots_in(self._statistics, stretch):
            events = self._events(shot) if self._seconds(shot) > long_seconds else []
            if events:
                if start < shot[0]:
                    yield start, shot[0]
                yield from events
                start = shot[1]
        if start < end:
            yield start, end

    def _events(self, shot: FrameRange) -> list[FrameRange]:
        """Return the events of a shot. It has none unless the camera is still, and it has both motion and idle time."""
        statistics = self._statistics[slice(*shot)]
        motion = statistics.motion
        if not motion.any():
            return []
        threshold = np.clip(0.1 * np.quantile(motion[motion > 0], 0.95), LEAST_EVENT_MOTION, MOST_EVENT_MOTION)
        shortest = max(EVENT_SECONDS, 2.5 * self._step)
        bursts = [run for run in true_runs(motion > threshold) if self._seconds(run) >= shortest]
        is_idle = np.zeros(len(motion), bool)
        for start, end in _gaps_between(bursts, (0, len(motion))):
            low, usual = np.quantile(motion[start:end], [0.25, 0.5])
            is_idle[start:end] = not low or usual < LIVING_MOTION
        if not bursts or is_idle.mean() < LEAST_IDLE or np.median(statistics.jump[is_idle]) > STILL_JUMP:
            return []
        return [(shot[0] + start, shot[0] + end) for start, end in true_runs(~is_idle)]

    def _slides(self, stretch: FrameRange) -> Iterator[FrameRange]:
        """Cut where one still picture gives way to another. To the features, all pages of text are alike."""
        jump, reach = self._statistics.jump[slice(*stretch)], round(SLIDE_SECONDS / self._step)
        cuts = []
        for at in reach + np.flatnonzero(jump[reach:-reach] > SLIDE_JUMP):
            others = np.delete(jump[at - reach : at + reach + 1], reach)
            stands_alone = others.max() < SPEAKER_JUMP and jump[at] > SLIDE_JUMP + others.max()
            is_sudden = abs(np.mean(others[reach - 2 : reach + 2]) - np.median(others)) < LEAST_EVENT_MOTION
            if stands_alone and is_sudden:
                cuts.append(stretch[0] + int(at))
        return pairwise([stretch[0], *cuts, stretch[1]])

    def _scenes(self, stretch: FrameRange, penalty: float, longest: float) -> Iterator[FrameRange]:
        """Cut where the features change, and often enough that no scene lasts over `longest` seconds."""
        start, end = stretch
        if self._statistics.jump[start + 1 : end].max(initial=0) < LEAST_EVENT_MOTION:
            return iter([stretch])  # one picture, however long it stays
        numbers = self._features_in(stretch)
        numbers = numbers[~self._statistics.unusable[self._feature_samples[numbers]]]
        rate = len(self._features) / self._seconds((0, len(self._statistics)))
        edges = penalised_edges(self._features[numbers], penalty * rate, max(1, round(longest * rate)))[1:-1]
        samples = self._feature_samples[numbers]
        cuts = sorted(self._cut_between(samples[edge - 1], samples[edge]) for edge in edges)
        return pairwise([start, *(cut for cut in cuts if start < cut < end), end])

    def _cut_between(self, before: int, after: int) -> int:
        """Place a cut between two samples: in the middle of a fade if there is one, or else at the largest jump."""
        between = slice(before, after + 2)  # a feature's frame is only near its sample's
        fade, jump = np.flatnonzero(self._statistics.unusable[between]), self._statistics.jump[between]
        return int(before + (fade[len(fade) // 2] if len(fade) else jump.argmax()))

    def _trimmed(self, segment: FrameRange) -> FrameRange:
        """Take the unusable samples off both ends."""
        usable = segment[0] + np.flatnonzero(~self._statistics.unusable[slice(*segment)])
        return (int(usable[0]), int(usable[-1]) + 1) if len(usable) else (0, 0)

    def _features_in(self, stretch: FrameRange) -> NDArray[np.intp]:
        """Return the numbers of the feature vectors inside a range, or of the next one if it has none."""
        first, end = self._feature_samples.searchsorted(stretch)
        return np.arange(first, end) if first < end else np.array([min(first, len(self._features) - 1)])

    def _seconds(self, stretch: FrameRange) -> float:
        return round((stretch[1] - stretch[0]) * self._step, 3)


def shots_in(statistics: FrameStatistics, stretch: FrameRange) -> list[FrameRange]:
    """Divide a stretch wherever much of the picture changes at once."""
    first, end = stretch
    jump = statistics.jump[first:end]
    nearby = np.maximum(np.pad(jump, (2, 0))[:-2], np.pad(jump, (0, 2))[2:])
    cuts = first + np.flatnonzero((jump > CUT_JUMP) & (jump > 2 * nearby))
    return list(pairwise(sorted({first, *cuts.tolist(), end})))


def _gaps_between(ranges: list[FrameRange], within: FrameRange) -> Iterator[FrameRange]:
    edges = [within[0], *(edge for each in ranges for edge in each), within[1]]
    return ((start, end) for start, end in zip(edges[::2], edges[1::2], strict=True) if start < end)
