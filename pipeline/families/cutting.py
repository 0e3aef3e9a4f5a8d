"""Cutting videos into segments, each with the frames that a model is to be shown."""

import base64
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from videoprose.common.files import digest
from videoprose.extract.imported import side_by_side
from videoprose.extract.sampling import middles, sample_times
from videoprose.extract.video import Pixels
from videoprose.models.segmentation import LONGEST_SECONDS, Segmenter, is_unbroken
from videoprose.models.settings import PretrainedSettings
from videoprose.models.signals import CONTEXT_SECONDS, LUMA, THUMBNAIL_SIDE, Signals, sampling
from videoprose.pipeline.engine.executors.job import ItemWorker, Job, Resources
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.step import Step
from videoprose.pipeline.families.base import Corpus, SegmentStep
from videoprose.pipeline.inputs.decoding_worker import DecodingWorker
from videoprose.pipeline.inputs.feature_reader import FeatureReader
from videoprose.pipeline.inputs.video import Segment, Video

VERSION = 4  # raised when the same inputs would give other segments
SAMPLES_PER_PART = 1500

Surveyed = tuple[Video, bytes]  # with its signals


def cutting_inputs(settings: PretrainedSettings) -> dict[str, object]:
    return settings.model_dump(include={"event_price", "max_frames", "frames_per_event"})


def cut(
    corpus: Corpus, videos: Iterable[Video], settings: PretrainedSettings, longest: float = LONGEST_SECONDS
) -> Generator[Step[Any], None, dict[str, list[Segment]]]:
    """For `Family.prepare`: `segments = yield from cut(...)`. A blank video has none."""
    videos = [video.unlabelled() for video in videos]
    if (shots := corpus.shots) is not None:
        return {each.id: [evenly_shown(each, *shot[:2], settings) for shot in shots[each.id]] for each in videos}
    yield (survey := Survey(corpus.folder, videos, corpus.frames.deadline))
    yield (cutting := Cutting(corpus, survey.signals(), settings, longest))
    return cutting.segments()


def cut_unless_clips(
    corpus: Corpus, videos: Sequence[Video], settings: PretrainedSettings
) -> Generator[Step[Any], None, dict[str, Sequence[Segment]]]:
    whole = (each for each in videos if is_clip(each, settings) and corpus.shots is None)
    clips = {each.id: [evenly_shown(each, 0, each.duration or 0, settings)] for each in whole}
    events = yield from cut(corpus, [video for video in videos if video.id not in clips], settings)
    return {**events, **clips}


def is_clip(video: Video, settings: PretrainedSettings) -> bool:
    return 0 < (video.duration or 0) <= (settings.clip_seconds or 0)


def evenly_shown(video: Video, start: float, end: float, settings: PretrainedSettings) -> Segment:
    return Segment(video.unlabelled(), start, end, middles(start, end, _frames_shown(settings)))


class Survey(SegmentStep):
    """Looks through thumbnails of each video, a few minutes at a time."""

    unit, fields = "part", frozenset({"signals"})

    def __init__(self, folder: Path, videos: Iterable[Video], deadline: float) -> None:
        super().__init__(folder / "signals/1.jsonl", (part for video in videos for part in survey_parts(video)))
        self._make_worker = partial(SurveyWorker, deadline)

    def plan(self, pending: dict[str, Segment]) -> tuple[Job, Mapping[str, Any]]:
        seconds = sum((part.end or 0) - part.start for part in pending.values())
        return Job("survey", self._make_worker, len(pending) if seconds < 600 else 1, gigabytes=0.5), pending

    def signals(self) -> dict[str, Surveyed]:
        parts: dict[str, list[bytes]] = {}
        videos, failed = {part.video.id: part.video for part in self.items.values()}, self.failures()
        for name, record in self.results().items():
            parts.setdefault(self.items[name].video.id, []).append(base64.b64decode(record["signals"]))
        return {name: (videos[name], b"".join(data)) for name, data in parts.items() if name not in failed}


class Samples:
    """The thumbnails of a part of a video, and of a moment on either side, as they are decoded."""

    def __init__(self, part: Segment) -> None:
        count, self._step = _sampling(part.video)
        first, end = round(part.start / self._step), round((part.end or 0) / self._step)
        context = round(CONTEXT_SECONDS / self._step)
        samples = range(max(0, first - context), min(count, end + context))
        self.times = [(sample + 0.5) * self._step for sample in samples]
        self._own, self._grey = slice(first - samples.start, end - samples.start), list[Pixels]()

    def take(self, pixels: Pixels) -> None:
        self._grey.append((pixels @ LUMA).astype(np.uint8))

    def record(self) -> Record:
        signals = Signals.of(np.stack(self._grey), self._step)[self._own]
        return {"signals": base64.b64encode(signals.to_bytes()).decode()}


class SurveyWorker(DecodingWorker):
    def process(self, item: Segment) -> Record:
        seen = Samples(item)
        with item.video.opened() as file, closing(self._decoder.frames(*file, seen.times, THUMBNAIL_SIDE)) as frames:
            for pixels in frames:
                seen.take(pixels)
        return seen.record()


class Cutting(Step[Surveyed]):
    fields = frozenset({"segments"})

    def __init__(
        self, corpus: Corpus, videos: Mapping[str, Surveyed], settings: PretrainedSettings, longest: float
    ) -> None:
        name = digest([VERSION, corpus.reader.recipe_keys, cutting_inputs(settings), longest])
        super().__init__(corpus.folder / "segments" / f"{name}.jsonl", videos)
        self._make_worker = partial(CuttingWorker, corpus.reader, settings, longest)

    def key(self, item: Surveyed) -> str:
        return item[0].fingerprint

    def plan(self, pending: dict[str, Surveyed]) -> tuple[Job, dict[str, Surveyed]]:
        return Job("cutting", self._make_worker, most_in_process=2000, chunk_size=16, gigabytes=0.5), pending

    def segments(self) -> dict[str, list[Segment]]:
        return {name: list(_segments(self.items[name], record["segments"])) for name, record in self.results().items()}


def _segments(surveyed: Surveyed, spans: Sequence[Any]) -> Iterator[Segment]:
    (video, data), last_end = surveyed, None
    signals, step = Signals.from_bytes(data if spans[1:] else b""), _sampling(video)[1]
    for start, end, frames in spans:
        follows_on = start == last_end and is_unbroken(signals, round(start / step))
        yield Segment(video, start, last_end := end, tuple(frames), follows_on=follows_on)


class CuttingWorker(ItemWorker):
    def __init__(self, features: FeatureReader, settings: PretrainedSettings, longest: float, _: Resources) -> None:
        self._features, self._settings, self._longest = features, settings, longest

    def process(self, item: Surveyed) -> Record:
        (video, data), settings, warning = item, self._settings, None
        (count, step), recipe = _sampling(video), self._features.recipes[0]
        streams = [rows.astype(np.float32) for rows in self._features.streams(video).values()]
        rows = side_by_side([each / np.linalg.norm(each, axis=1, keepdims=True).clip(min=1e-6) for each in streams])
        segmenter = Segmenter(
            Signals.from_bytes(data), step, rows, sample_times(video.duration or 0, recipe.rate, recipe.count)
        )
        spans = segmenter.segments(settings.event_price, self._longest)
        shown = _frames_shown(settings)
        if not spans:
            warning = "is blank throughout, so it gets no sentence"
        elif settings.max_frames and len(spans) > (most := settings.max_frames // shown):
            warning = f"has {len(spans)} events, which pretrained.max_frames merged into {most}; raise it, or unset it"
            spans = segmenter.merged(spans, most)
        segments = [
            (
                round(start * step, 6),
                video.duration if end == count else round(end * step, 6),
                [(sample + 0.5) * step for sample in segmenter.frames((start, end), shown)],
            )
            for start, end in spans
        ]
        return {"segments": segments, "warning": warning}


def _frames_shown(settings: PretrainedSettings) -> int:
    return min(settings.frames_per_event, settings.max_frames or settings.frames_per_event)


def _sampling(video: Video) -> tuple[int, float]:
    assert video.info is not None
    return sampling(video.info.duration, video.info.frames)


def survey_parts(video: Video) -> list[Segment]:
    """Of equal length, so that none is too short to tell what always moves."""
    count, step = _sampling(video)
    parts = -(-count // SAMPLES_PER_PART)
    return [Segment(video, part * count // parts * step, (part + 1) * count // parts * step) for part in range(parts)]
