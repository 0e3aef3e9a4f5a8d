"""Temporal segmentation: cutting videos into events, each with the frames that a model is to be shown."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from videoprose.common.files import digest
from videoprose.extract.imported import side_by_side
from videoprose.extract.sampling import middles, sample_times
from videoprose.models.frame_statistics import FrameStatistics
from videoprose.models.segmentation import LONGEST_SECONDS, Segmenter
from videoprose.models.settings import PretrainedSettings
from videoprose.pipeline.corpus import Corpus
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.op import Needs, Op
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.engine.worker import Worker
from videoprose.pipeline.inputs.feature_reader import FeatureReader
from videoprose.pipeline.inputs.video import Segment, Video
from videoprose.pipeline.ops.frame_statistics import measure_frames, sampling_of, stored_statistics
from videoprose.pipeline.ops.processing import one_by_one

VERSION = 4  # raised when the same inputs would give other segments


def cut_into_events(
    run: Run, corpus: Corpus, videos: Iterable[Video], settings: PretrainedSettings, longest: float = LONGEST_SECONDS
) -> dict[str, list[Segment]]:
    """Return each video's segments, by its id. A blank video has none, and one that failed is left out."""
    videos = [video.unlabelled() for video in videos]
    if corpus.shots is not None:
        return {
            video.id: [evenly_sampled(video, shot.start, shot.end, settings) for shot in corpus.shots[video.id]]
            for video in videos
        }
    op: Op[Video] = Op(
        label="segments",
        journal=segmentation_journal(corpus, settings, longest),
        key=lambda video: video.fingerprint,
        name=lambda video: video.id,
        process=one_by_one(_cut, corpus.feature_reader(), settings, longest),
        needs=Needs(gigabytes=0.5, chunk_size=16, ray_above=2000),
        fields=frozenset({"segments"}),
        to_task=lambda video: (video, stored_statistics(run, corpus, video)),
    )
    uncut = {video.fingerprint for video in run.pending(op, videos)}
    unreadable = measure_frames(run, corpus, (video for video in videos if video.fingerprint in uncut))
    results = run.map(op, (video for video in videos if video.id not in unreadable))
    return {
        video.id: [Segment(video, start, end, tuple(frames)) for start, end, frames in record["segments"]]
        for video, record in results.done
    }


def cut_unless_clips(
    run: Run, corpus: Corpus, videos: Sequence[Video], settings: PretrainedSettings
) -> dict[str, list[Segment]]:
    """Like `cut_into_events`, but a video of up to `clip_seconds` is one segment."""
    whole = (video for video in videos if is_clip(video, settings) and corpus.shots is None)
    clips = {video.id: [evenly_sampled(video, 0, video.duration or 0, settings)] for video in whole}
    return cut_into_events(run, corpus, (video for video in videos if video.id not in clips), settings) | clips


def segmentation_journal(corpus: Corpus, settings: PretrainedSettings, longest: float = LONGEST_SECONDS) -> Path:
    chosen = settings.model_dump(include={"event_price", "max_frames", "frames_per_event"})
    name = digest([VERSION, corpus.feature_reader().recipe_keys, chosen, longest])
    return corpus.folder / "segments" / f"{name}.jsonl"


def is_clip(video: Video, settings: PretrainedSettings) -> bool:
    return 0 < (video.duration or 0) <= (settings.clip_seconds or 0)


def evenly_sampled(video: Video, start: float, end: float, settings: PretrainedSettings) -> Segment:
    return Segment(video.unlabelled(), start, end, middles(start, end, _frames_per_segment(settings)))


def _cut(
    features: FeatureReader, settings: PretrainedSettings, longest: float, _: Worker, task: tuple[Video, bytes]
) -> Record:
    video, statistics = task
    count, step = sampling_of(video)
    streams = [stream.astype(np.float32) for stream in features.streams(video).values()]
    vectors = side_by_side([each / np.linalg.norm(each, axis=1, keepdims=True).clip(min=1e-6) for each in streams])
    recipe = features.recipes[0]
    times = sample_times(video.duration or 0, recipe.rate, recipe.count)
    segmenter = Segmenter(FrameStatistics.from_bytes(statistics), step, vectors, times)

    spans, frames, warning = segmenter.segments(settings.event_price, longest), _frames_per_segment(settings), None
    most = settings.max_frames // frames if settings.max_frames else len(spans)
    if not spans:
        warning = "is blank throughout, so it gets no sentence"
    elif len(spans) > most:
        warning = f"has {len(spans)} segments, which pretrained.max_frames merged into {most}; raise it, or unset it"
        spans = segmenter.merged(spans, most)
    segments = [
        (
            round(start * step, 6),
            video.duration if end == count else round(end * step, 6),
            [(sample + 0.5) * step for sample in segmenter.frames((start, end), frames)],
        )
        for start, end in spans
    ]
    return {"segments": segments, "warning": warning}


def _frames_per_segment(settings: PretrainedSettings) -> int:
    return min(settings.frames_per_event, settings.max_frames or settings.frames_per_event)
