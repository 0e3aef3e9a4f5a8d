"""Shot detection: one pass over every frame, which finds a video's shots, or takes given spans, and measures each."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from videoprose.common.files import digest
from videoprose.extract.decoder_process import DecoderProcess
from videoprose.extract.video import Pixels
from videoprose.models.measures import FrameMeasures, sharpness, shrinking
from videoprose.models.shots import BLEND_SECONDS, SIDE, Series, Span, Transitions, pieces
from videoprose.pipeline.corpus import Corpus
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.op import Needs, Op
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.engine.worker import Worker
from videoprose.pipeline.inputs.video import Shot, Video
from videoprose.pipeline.ops.processing import one_by_one, segment_op
from videoprose.pipeline.ops.user_tables import spans_by_video

VERSION = 1  # raised when the same inputs would give other shots or measures
SMALL_SIDE, SHARP_SIDE = 48, 256
SHARP_SECONDS = 1  # between the frames whose sharpness is taken
BLOCK = 1000  # frames that are held at once


class ShotTask(NamedTuple):
    video: Video
    lengths: tuple[float, float] = (0, 0)  # of shots, in seconds
    spans: Sequence[tuple[float, float]] | None = None  # from the first frame

    @classmethod
    def of_spans(cls, video: Video, spans: Iterable[tuple[float, float]]) -> "ShotTask":
        """`spans` are on a player's clock."""
        clock = video.info.start if video.info else 0
        return cls(video.unlabelled(), spans=sorted({(start - clock, end - clock) for start, end in spans}))


def detect_shots(run: Run, corpus: Corpus) -> Corpus:
    """With --shots or --segments, add each video's shots, which then take the place of its events.

    A video that the table of spans doesn't name leaves the corpus, so that it keeps whatever caption it has.
    """
    settings = corpus.config.segments
    if not settings.are_given:
        return corpus
    if settings.table:
        spans = spans_by_video(run, corpus)
        tasks = [ShotTask.of_spans(video, spans[video.id]) for video in corpus.videos if video.id in spans]
    else:
        tasks = [ShotTask(video.unlabelled(), settings.lengths) for video in corpus.videos]
    results = run.map(shots_op(corpus.folder, corpus.config.features.decode_deadline), tasks)
    shots = {task.video.id: shots_in(record) for task, record in results.done}
    return replace(
        corpus,
        videos=[video for video in corpus.videos if video.id in shots],
        shots=shots,
        too_short_shots=sum(record["too short"] for _, record in results.done),
    )


def shots_op(folder: Path, deadline: float) -> Op[ShotTask]:
    return segment_op(
        "shots",
        folder / f"shots/{VERSION}.jsonl",
        one_by_one(find_shots, deadline),
        key=lambda task: digest([task.video.fingerprint, task.lengths, task.spans]),
        needs=Needs(ray_above=600),
        size=lambda task: task.video.duration or 0,
        unit="video",
        fields=frozenset({"shots"}),
    )


def shots_in(record: Record) -> list[Shot]:
    return [Shot(*shot) for shot in record["shots"]]


def find_shots(deadline: float, worker: Worker, task: ShotTask) -> Record:
    if task.spans is not None and not task.spans:
        return {"shots": [], "too short": 0, "warning": "has no span to describe"}
    with task.video.opened() as (path, info):
        step, stride = info.step, max(1, round(SHARP_SECONDS / info.step))
        wanted = [
            (at, side) for at in range(info.frames) for side in (SMALL_SIDE, SHARP_SIDE)[: 1 + (at % stride == 0)]
        ]
        times, sides = [info.middle_of(at) for at, _ in wanted], [side for _, side in wanted]
        with closing(worker.load(DecoderProcess, deadline).frames(path, info, times, sides)) as frames:
            sharp: list[float] = []
            transitions, measures = _scanned(_thumbnails(zip(frames, sides, strict=True), sharp), step)
    if task.spans is None:
        shortest, longest = (
            max(1, math.ceil(task.lengths[0] / step - 1e-3)),
            max(1, int(task.lengths[1] / step + 1e-3)),
        )
        cut = [pieces(shot, shortest, longest) for shot in transitions.shots(step)]
    else:
        cut = [[span] for each in task.spans if (span := info.frames_between(*each))[0] < info.frames]
    shots, sharp_frames = [], range(0, info.frames, stride)
    for span in (span for some in cut for span in some):
        found, signature = measures.of_span(span, step)
        first, end = (bisect_left(sharp_frames, edge) for edge in span)
        found["sharpness"] = round(float(np.median(sharp[first:end] or sharp[first - 1 : first])))
        shots.append(Shot(*_seconds(span, step, info.duration), found, signature))
    return {"shots": shots, "too short": cut.count([]), "warning": _warning(task, len(cut), len(shots))}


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


def _warning(task: ShotTask, spans: int, kept: int) -> str | None:
    if task.spans is not None and spans < len(task.spans):
        return f"ends before {len(task.spans) - spans} of its spans begin, so those are left out"
    return None if kept else f"has no shot of {task.lengths[0]:g} s or more, so it gets no sentence"
