"""Frame statistics: how each video's thumbnails change over time, from which it is cut into segments."""

import base64
import math
from collections.abc import Iterable
from contextlib import closing

import numpy as np

from videoprose.extract.decoder_process import DecoderProcess
from videoprose.extract.video import Pixels
from videoprose.models.frame_statistics import CONTEXT_SECONDS, THUMBNAIL_SIDE, FrameStatistics, sampling
from videoprose.models.series import LUMA
from videoprose.pipeline.corpus import Corpus
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.op import Needs, Op
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.engine.worker import Worker
from videoprose.pipeline.inputs.video import Segment, Video
from videoprose.pipeline.ops.processing import one_by_one, segment_op

JOURNAL = "signals/1.jsonl"
SAMPLES_PER_PART = 1500
RAY_ABOVE_SECONDS = 600


def measure_frames(run: Run, corpus: Corpus, videos: Iterable[Video]) -> set[str]:
    """Compute the statistics of these videos, a few minutes at a time. Returns the ids of those that lack them."""
    return run.map(frame_statistics_op(corpus), (part for video in videos for part in parts_of(video))).incomplete


def stored_statistics(run: Run, corpus: Corpus, video: Video) -> bytes:
    """Return the bytes of a video's `FrameStatistics`, or nothing if they haven't been computed."""
    records = run.journal(corpus.folder / JOURNAL).records
    parts = [records.get(part.key, {}).get("signals") for part in parts_of(video)]
    return b"" if None in parts else b"".join(base64.b64decode(str(part)) for part in parts)


def frame_statistics_op(corpus: Corpus) -> Op[Segment]:
    return segment_op(
        "frame statistics",
        corpus.folder / JOURNAL,
        one_by_one(measure_part, corpus.config.features.decode_deadline),
        needs=Needs(gigabytes=0.5, ray_above=RAY_ABOVE_SECONDS),
        size=lambda part: part.end - part.start,
        unit="part",
        fields=frozenset({"signals"}),
    )


def parts_of(video: Video) -> list[Segment]:
    """Divide a video into parts of equal length, so that none is too short to tell what always moves."""
    count, step = sampling_of(video)
    parts = math.ceil(count / SAMPLES_PER_PART)
    return [Segment(video, part * count // parts * step, (part + 1) * count // parts * step) for part in range(parts)]


def sampling_of(video: Video) -> tuple[int, float]:
    """Return how many thumbnails are taken of a video, and the seconds between them."""
    assert video.info is not None
    return sampling(video.info.duration, video.info.frames)


class ThumbnailCollector:
    """Takes the thumbnails of a part of a video, and of a moment on either side, as they are decoded."""

    def __init__(self, part: Segment) -> None:
        count, self._step = sampling_of(part.video)
        first, end = round(part.start / self._step), round((part.end or 0) / self._step)
        margin = round(CONTEXT_SECONDS / self._step)
        samples = range(max(0, first - margin), min(count, end + margin))
        self.times = [(sample + 0.5) * self._step for sample in samples]
        self._without_margin = slice(first - samples.start, end - samples.start)
        self._grey: list[Pixels] = []

    def take(self, pixels: Pixels) -> None:
        self._grey.append((pixels @ LUMA).astype(np.uint8))

    def record(self) -> Record:
        statistics = FrameStatistics.of(np.stack(self._grey), self._step)[self._without_margin]
        return {"signals": base64.b64encode(statistics.to_bytes()).decode()}


def measure_part(deadline: float, worker: Worker, part: Segment) -> Record:
    decoder, collector = worker.load(DecoderProcess, deadline), ThumbnailCollector(part)
    with part.video.opened() as file, closing(decoder.frames(*file, collector.times, THUMBNAIL_SIDE)) as frames:
        for pixels in frames:
            collector.take(pixels)
    return collector.record()
