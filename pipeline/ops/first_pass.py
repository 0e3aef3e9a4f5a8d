"""The first pass: one decode that gives both the frame statistics and the features of a video that is to be cut.

It only saves time. Feature extraction and segmentation do whatever it leaves.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from videoprose.common.errors import VideoError
from videoprose.extract.extractor import Alongside
from videoprose.extract.settings import Stream
from videoprose.models.frame_statistics import THUMBNAIL_SIDE
from videoprose.pipeline.corpus import Corpus
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.engine.worker import Worker
from videoprose.pipeline.inputs.video import Segment, Video
from videoprose.pipeline.ops.features import Backbones, Extraction, ExtractionTask
from videoprose.pipeline.ops.frame_statistics import (
    RAY_ABOVE_SECONDS,
    ThumbnailCollector,
    frame_statistics_op,
    measure_part,
    parts_of,
)
from videoprose.pipeline.ops.processing import one_by_one

LEAST_SECONDS = RAY_ABOVE_SECONDS / 16  # that a part counts for, since the backbones take time even on a short one


class FirstPassTask(NamedTuple):
    video: Video
    part: Segment
    streams: tuple[Stream, ...]  # that the video lacks


def first_pass(run: Run, corpus: Corpus, to_cut: Iterable[Video]) -> None:
    extraction = Extraction(run, replace(corpus, videos=[video.unlabelled() for video in to_cut]))
    videos = extraction.pending()
    backbones = extraction.backbones_for(videos)
    op = replace(
        frame_statistics_op(corpus),
        label="features",
        process=one_by_one(measure_and_extract, backbones),
        needs=backbones.needs(ray_above=RAY_ABOVE_SECONDS),
        size=lambda part: min(max(LEAST_SECONDS, (part.end or 0) - part.start), RAY_ABOVE_SECONDS / 2),
        before_work=backbones.download,
        to_task=lambda part: FirstPassTask(part.video, part, extraction.lacking(part.video)),
    )
    run.map(op, (part for video in videos for part in parts_of(video)))
    if run.computes:
        for video in videos:
            extraction.join(video, [_name_in_store(part) for part in parts_of(video)])


def measure_and_extract(backbones: Backbones, worker: Worker, task: FirstPassTask) -> Record:
    video, part, streams = task
    assert video.info
    if streams:
        end = video.info.duration if part == parts_of(video)[-1] else part.end or 0
        vectors = backbones.extractor(worker).rows_between(video.info, part.start, end)
        # An error may be a backbone's, which the journal of frame statistics must not remember.
        with suppress(VideoError):
            if vectors.start < vectors.stop:
                collector = ThumbnailCollector(part)
                thumbnails = Alongside(collector.times, THUMBNAIL_SIDE, collector.take)
                backbones.extract(worker, ExtractionTask(video, streams, _name_in_store(part), vectors), thumbnails)
                return collector.record()
    return measure_part(backbones.settings.decode_deadline, worker, part)


def _name_in_store(part: Segment) -> str:
    return f"{part.video.fingerprint}-{part.key}"
