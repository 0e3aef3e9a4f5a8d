"""One pass over every frame of a video, which finds its shots, unless it is given spans, and measures each."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from videoprose.common.files import digest
from videoprose.extract.video import Pixels
from videoprose.models.measures import FrameMeasures, sharpness, shrinking
from videoprose.models.shots import BLEND_SECONDS, SIDE, Series, Span, Transitions, pieces
from videoprose.pipeline.engine.executors.job import Job
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.step import Step
from videoprose.pipeline.inputs.decoding_worker import DecodingWorker
from videoprose.pipeline.inputs.video import Shot, Video

VERSION = 1  # raised when the same inputs would give other shots or measures
SMALL_SIDE, SHARP_SIDE = 48, 256
SHARP_SECONDS = 1  # between the frames whose sharpness is taken
BLOCK = 1000  # frames that are held at once


class Task(NamedTuple):
    video: Video
    lengths: tuple[float, float] = (0, 0)  # of shots, in seconds
    spans: Sequence[tuple[float, float]] | None = None  # from the first frame

    @classmethod
    def of_spans(cls, video: Video, spans: Iterable[tuple[float, float]]) -> "Task":
        """On a player's clock."""
        clock = video.info.start if video.info else 0
        return cls(video.unlabelled(), spans=sorted({(start - clock, end - clock) for start, end in spans}))


class Shooting(Step[Task]):
    fields = frozenset({"shots"})

    def __init__(self, folder: Path, tasks: Iterable[Task], deadline: float) -> None:
        super().__init__(folder / f"shots/{VERSION}.jsonl", {each.video.id: each for each in tasks})
        self._deadline = deadline

    def key(self, item: Task) -> str:
        return digest([item.video.fingerprint, *item[1:]])

    def still_holds(self, item: Task, record: Record) -> bool:
        return "failure" not in record or item.video.still_fails(record)

    def plan(self, pending: dict[str, Task]) -> tuple[Job, Mapping[str, Task]]:
        is_short = sum(each.video.duration or 0 for each in pending.values()) < 600
        return Job("shots", partial(ShotWorker, self._deadline), len(pending) if is_short else 1), pending

    def shots(self) -> dict[str, list[Shot]]:
        return {name: list(map(Shot._make, record["shots"])) for name, record in self.results().items()}

    def summary(self) -> str:
        records = self.results().values()
        short = sum(each["too short"] for each in records)
        return f"{sum(len(each['shots']) for each in records)} segments" + f"; {short} shots are too short" * bool(
            short
        )


class ShotWorker(DecodingWorker):
    def process(self, item: Task) -> Record:
        if item.spans is not None and not item.spans:
            return {"shots": [], "too short": 0, "warning": "has no span to describe"}
        with item.video.opened() as (path, info):
            step, stride = info.step, max(1, round(SHARP_SECONDS / info.step))
            wanted = [
                (at, side) for at in range(info.frames) for side in (SMALL_SIDE, SHARP_SIDE)[: 1 + (at % stride == 0)]
            ]
            times, sides = [info.middle_of(at) for at, _ in wanted], [side for _, side in wanted]
            with closing(self._decoder.frames(path, info, times, sides)) as frames:
                sharp: list[float] = []
                transitions, measures = _scanned(_thumbnails(zip(frames, sides, strict=True), sharp), step)
        if item.spans is None:
            shortest, longest = (
                max(1, math.ceil(item.lengths[0] / step - 1e-3)),
                max(1, int(item.lengths[1] / step + 1e-3)),
            )
            cut = [pieces(shot, shortest, longest) for shot in transitions.shots(step)]
        else:
            cut = [[span] for each in item.spans if (span := info.frames_between(*each))[0] < info.frames]
        shots, sharp_frames = [], range(0, info.frames, stride)
        for span in (span for some in cut for span in some):
            found, signature = measures.of_span(span, step)
            first, end = (bisect_left(sharp_frames, edge) for edge in span)
            found["sharpness"] = round(float(np.median(sharp[first:end] or sharp[first - 1 : first])))
            shots.append(Shot(*_seconds(span, step, info.duration), found, signature))
        return {"shots": shots, "too short": cut.count([]), "warning": _warning(item, len(cut), len(shots))}


def _thumbnails(frames: Iterable[tuple[Pixels, int]], sharp: list[float]) -> Iterator[Pixels]:
    """The small frames. The sharpness of the others is added to `sharp`."""
    for frame, side in frames:
        if side == SMALL_SIDE:
            yield frame
        else:
            sharp.append(sharpness(frame))


def _scanned(frames: Iterator[Pixels], step: float) -> tuple[Transitions, FrameMeasures]:
    """A block at a time, with as much on either side as a frame's values depend on."""
    margin, parts = 2 * round(BLEND_SECONDS[-1] / step) + 2, []
    held, done = np.empty((0, SIDE, SIDE, 3), np.float32), 0
    while True:
        new = list(islice(frames, count := max(BLOCK, 4 * margin)))
        held = np.concatenate([held, _squares(np.stack(new))]) if new else held
        own = slice(done, -margin if len(new) == count else None)
        parts.append([each[own].copy() for each in (*Transitions.of(held, step), *FrameMeasures.of(held))])
        if len(new) < count:
            series, first = list(map(np.concatenate, zip(*parts, strict=True))), len(Transitions._fields)
            return Transitions(*series[:first]), FrameMeasures(*series[first:])
        held, done = held[-2 * margin :], margin


def _squares(frames: Pixels) -> Series:
    count, height, width, _ = frames.shape
    rows = shrinking(height, SIDE) @ frames.reshape(count, height, -1).astype(np.float32)
    return (rows @ np.kron(shrinking(width, SIDE).T, np.eye(3, dtype=np.float32))).reshape(count, SIDE, SIDE, 3)


def _seconds(span: Span, step: float, duration: float) -> tuple[float, float]:
    return round(span[0] * step, 6), min(round(span[1] * step, 6), duration)


def _warning(task: Task, spans: int, kept: int) -> str | None:
    if task.spans is not None and spans < len(task.spans):
        return f"ends before {len(task.spans) - spans} of its spans begin, so those are left out"
    return None if kept else f"has no shot of {task.lengths[0]:g} s or more, so it gets no sentence"
