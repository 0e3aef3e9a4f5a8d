"""Where something happens in a video, and which frames show it. Time and memory are linear in its length.

Blank stretches are left out. So are the rests of a still camera, between one event and the next. What remains is cut
where its features change. VideoRegistry are numbers of samples, as in `signals.py`.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from videoprose.models.scenes import priced_edges
from videoprose.models.signals import LIVING_MOTION, Series, Signals
from videoprose.models.steadying import runs

Span = tuple[int, int]

LONGEST_SECONDS = 60
LONG_BLANK_SECONDS = 3  # a shorter one may be a fade inside a scene
CUT_JUMP = 0.2  # the share of the picture that a cut changes, at the least
STILL_SHOT_SECONDS = 30  # in a shorter shot of an edited video, a pause is part of the scene
STILL_JUMP = 0.1
LEAST_REST = 0.1  # of a shot, for it to be told as events
EVENT_MOTION = 0.002, 0.01  # a tenth of the shot's strong motion, within these shares of the picture
EVENT_SECONDS = 1.0  # a single change, as of a slide, shows as motion for less than this
SLIDE_SECONDS = 3  # for which a slide stays, at the least
SLIDE_JUMP, SLIDE_STIR = 0.01, 0.03  # the share that the next one changes; and the most that a speaker in a corner does


class Segmenter:
    def __init__(self, signals: Signals, step: float, rows: NDArray[np.floating[Any]], times: Series) -> None:
        """`rows` are features, of the frames at these evenly spaced `times`."""
        self._signals, self._step, self._rows = signals, step, rows
        self._row_samples = (times / step).astype(int).clip(max=len(signals) - 1)

    def segments(self, price: float, longest: float = LONGEST_SECONDS) -> list[Span]:
        """In order. `price` is what a cut must gain, in seconds times the unlikeness of their frames."""
        spans = [span for shown in self._shown() for span in self._without_rests(shown)]
        cut = (piece for span in spans for slide in self._slides(span) for piece in self._scenes(slide, price, longest))
        return [span for span in map(self._trimmed, cut) if span[0] < span[1]]

    def merged(self, spans: list[Span], most: int) -> list[Span]:
        """Down to `most`, joining first the neighbours that are shortest and most alike (Ward's criterion)."""
        spans = list(spans)
        means = [self._rows[self._rows_in(span)].mean(0, dtype=np.float32) for span in spans]

        def cost(at: int) -> float:
            first, second = (end - start for start, end in spans[at : at + 2])
            return first * second / (first + second) * float(np.square(means[at] - means[at + 1]).sum())

        costs = [cost(at) for at in range(len(spans) - 1)]
        while len(spans) > most:
            at = int(np.argmin(costs))
            means[at : at + 2] = [np.average(means[at : at + 2], 0, [end - start for start, end in spans[at : at + 2]])]
            spans[at : at + 2] = [(spans[at][0], spans[at + 1][1])]
            del costs[at]
            for near in {at - 1, at} & set(range(len(costs))):
                costs[near] = cost(near)
        return spans

    def frames(self, span: Span, count: int) -> list[int]:
        """The middles of equal parts, or the nearest samples that aren't spoiled."""
        start, end = span
        clean = start + np.flatnonzero(~self._signals.spoiled[start:end])
        middles = start + (2 * np.arange(count) + 1) * (end - start) // (2 * count)
        return [int(clean[np.abs(clean - middle).argmin()]) for middle in middles]

    def _shown(self) -> Iterator[Span]:
        blanks = [run for run in runs(self._signals.blank) if self._seconds(run) >= LONG_BLANK_SECONDS]
        return _between(blanks, (0, len(self._signals)))

    def _without_rests(self, span: Span) -> Iterator[Span]:
        """The events of each shot that has rests, and the stretches between such shots."""
        start, jump = span[0], self._signals.jump[slice(*span)]
        nearby = np.maximum(np.pad(jump, (2, 0))[:-2], np.pad(jump, (0, 2))[2:])
        cuts = span[0] + np.flatnonzero((jump > CUT_JUMP) & (jump > 2 * nearby))
        for shot in pairwise(dict.fromkeys([span[0], *cuts.tolist(), span[1]])):
            is_long = self._seconds(shot) > min(STILL_SHOT_SECONDS, 0.8 * self._seconds((0, len(self._signals))))
            if is_long and (events := self._events(shot)):
                if start < shot[0]:
                    yield start, shot[0]
                yield from events
                start = shot[1]
        if start < span[1]:
            yield start, span[1]

    def _events(self, shot: Span) -> list[Span]:
        """None unless the camera is still, and there is both motion and rest."""
        signals = self._signals[slice(*shot)]
        motion = signals.motion
        limit = np.clip(0.1 * np.quantile(motion[motion > 0], 0.95), *EVENT_MOTION) if motion.any() else 1
        bursts = [run for run in runs(motion > limit) if self._seconds(run) >= max(EVENT_SECONDS, 2.5 * self._step)]
        resting = np.zeros(len(motion), bool)
        for start, end in _between(bursts, (0, len(motion))):
            low, usual = np.quantile(motion[start:end], [0.25, 0.5])
            resting[start:end] = not low or usual < LIVING_MOTION
        if resting.mean() < LEAST_REST or np.median(signals.jump[resting]) > STILL_JUMP:
            return []
        return [(shot[0] + start, shot[0] + end) for start, end in runs(~resting) if bursts]

    def _slides(self, span: Span) -> Iterator[Span]:
        """Cut where one still picture gives way to another. To the features, all pages of text are alike."""
        jump, reach = self._signals.jump[slice(*span)], round(SLIDE_SECONDS / self._step)
        cuts = []
        for at in reach + np.flatnonzero(jump[reach:-reach] > SLIDE_JUMP):
            others = np.delete(jump[at - reach : at + reach + 1], reach)
            if (
                others.max() < SLIDE_STIR
                and jump[at] > SLIDE_JUMP + others.max()
                and abs(np.mean(others[reach - 2 : reach + 2]) - np.median(others)) < EVENT_MOTION[0]
            ):
                cuts.append(span[0] + int(at))
        return pairwise([span[0], *cuts, span[1]])

    def _scenes(self, span: Span, price: float, longest: float) -> Iterator[Span]:
        numbers = self._rows_in(span)
        numbers = numbers[~self._signals.spoiled[self._row_samples[numbers]]]
        rate = len(self._rows) / self._seconds((0, len(self._signals)))
        if self._signals.jump[span[0] + 1 : span[1]].max(initial=0) < EVENT_MOTION[0]:
            return iter([span])  # one picture, however long it stays
        edges = priced_edges(self._rows[numbers], price * rate, max(1, round(longest * rate)))[1:-1]
        samples = self._row_samples[numbers]
        cuts = sorted(self._cut_between(samples[edge - 1], samples[edge]) for edge in edges)
        return pairwise([span[0], *(cut for cut in cuts if span[0] < cut < span[1]), span[1]])

    def _cut_between(self, before: int, after: int) -> int:
        """The middle of a fade if there is one, or else the sample that changes most."""
        between = slice(before, after + 2)  # a row's frame is only near its sample's
        fade, jump = np.flatnonzero(self._signals.spoiled[between]), self._signals.jump[between]
        return int(before + (fade[len(fade) // 2] if len(fade) else jump.argmax()))

    def _trimmed(self, span: Span) -> Span:
        clean = span[0] + np.flatnonzero(~self._signals.spoiled[slice(*span)])
        return (int(clean[0]), int(clean[-1]) + 1) if len(clean) else (0, 0)

    def _rows_in(self, span: Span) -> NDArray[np.intp]:
        """At least one."""
        first, end = self._row_samples.searchsorted(span)
        return np.arange(first, end) if first < end else np.array([min(first, len(self._rows) - 1)])

    def _seconds(self, span: Span) -> float:
        return round((span[1] - span[0]) * self._step, 3)


def is_unbroken(signals: Signals, at: int) -> bool:
    """Whether the picture carries on through this sample: with no cut, no fade and no new slide."""
    near = signals[max(0, at - 2) : at + 3]
    return bool(not near.spoiled.any() and near.jump.max() < min(CUT_JUMP, SLIDE_JUMP + 3 * np.median(near.jump)))


def _between(spans: list[Span], within: Span) -> Iterator[Span]:
    edges = [within[0], *(edge for span in spans for edge in span), within[1]]
    return ((start, end) for start, end in zip(edges[::2], edges[1::2], strict=True) if start < end)
