"""Shot detection: one pass over every frame, which finds a video's shots, or takes given spans, and measures each."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from videoprose.common.files import digest
from videoprose.common.spans import Span
from videoprose.extract.decoder_process import DecoderProcess
from videoprose.extract.video import VideoInfo
from videoprose.models.video_scan import VideoScan, scan_video
from videoprose.pipeline.corpus import Corpus
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.op import Needs, Op
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.engine.worker import Worker
from videoprose.pipeline.inputs.video import Shot, Video
from videoprose.pipeline.ops.processing import one_by_one, segment_op
from videoprose.pipeline.ops.user_tables import spans_by_video

# It keeps its name when detection improves, since other shots would have to be captioned and reviewed again.
JOURNAL = "shots/1.jsonl"
MARGIN_SECONDS = 5  # decoded on either side of a given span, to tell the frame rate from rounded times
LONGEST_GAP_SECONDS = 30  # between given spans, that is decoded rather than sought over


class ShotTask(NamedTuple):
    video: Video
    lengths: tuple[float, float] = (0, 0)  # the shortest and the longest shot, in seconds
    spans: Sequence[Span] | None = None  # in place of shots: in order, in seconds from the first frame

    @classmethod
    def of_spans(cls, video: Video, spans: Iterable[Span]) -> "ShotTask":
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
    results = run.map(shots_op("shots", corpus.folder / JOURNAL, corpus.config.features.decode_deadline), tasks)
    shots = {task.video.id: shots_in(record) for task, record in results.done}
    return replace(
        corpus,
        videos=[video for video in corpus.videos if video.id in shots],
        shots=shots,
        too_short_shots=sum(record["too short"] for _, record in results.done),
    )


def shots_op(label: str, journal: Path, deadline: float) -> Op[ShotTask]:
    return segment_op(
        label,
        journal,
        one_by_one(find_shots, deadline),
        key=lambda task: digest([task.video.fingerprint, task.lengths, task.spans]),
        needs=Needs(ray_above=600),
        size=lambda task: task.video.duration or 0,
        unit="video",
        fields=frozenset({"shots"}),
    )


def shots_in(record: Record) -> list[Shot]:
    """Return a record's shots. Given spans have one each, in order, except the last ones if the video ends first."""
    return [Shot(*shot) for shot in record["shots"]]


def find_shots(deadline: float, worker: Worker, task: ShotTask) -> Record:
    if task.spans is not None and not task.spans:
        return {"shots": [], "too short": 0, "warning": "has no span to describe"}
    decoder = worker.load(DecoderProcess, deadline)
    with task.video.opened() as (path, info):
        if task.spans is None:
            return _cut_into_shots(_scan(decoder, path, info, 0, math.inf), *task.lengths)
        inside = [span for span in task.spans if span[0] < info.duration - min(info.step, 0.04) / 2]
        shots = []
        for spans in _passes(inside, info):
            start, end = spans[0][0] - MARGIN_SECONDS, max(end for _, end in spans) + MARGIN_SECONDS
            scan = _scan(decoder, path, info, max(0, start), end)
            shots += [_measured(scan, span) for span in spans]
    outside = len(task.spans) - len(inside)
    warning = f"ends before {outside} of its spans begin, so those are left out" if outside else None
    return {"shots": shots, "too short": 0, "warning": warning}


def _scan(decoder: DecoderProcess, path: Path, info: VideoInfo, start: float, end: float) -> VideoScan:
    with closing(decoder.thumbnails(path, info, start, end)) as thumbnails:
        return scan_video(thumbnails, min(end, info.duration), info.step)


def _cut_into_shots(scan: VideoScan, shortest: float, longest: float) -> Record:
    parts = [scan.split(shot, shortest, longest) for shot in scan.shots()]
    shots = [_measured(scan, span) for of_shot in parts for span in of_shot]
    warning = None if shots else f"has no shot of {shortest:g} s or more, so it gets no sentence"
    return {"shots": shots, "too short": parts.count([]), "warning": warning}


def _measured(scan: VideoScan, span: Span) -> Shot:
    start, end = scan.snap(span)
    return Shot(round(start, 6), round(end, 6), *scan.measure((start, end)))


def _passes(spans: Sequence[Span], info: VideoInfo) -> Iterator[list[Span]]:
    """Group the spans that are near enough to share a pass over the video."""
    group: list[Span] = []
    reached = 0.0
    for start, end in spans:
        if group and info.seekable and start > reached + LONGEST_GAP_SECONDS:
            yield group
            group = []
        group.append((start, end))
        reached = max(reached, end)
    if group:
        yield group
