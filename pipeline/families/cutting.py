"""Cutting videos into segments, each with the frames that a model is to be shown."""

from collections.abc import Iterable
from functools import partial

from videoprose.common.files import digest
from videoprose.models.pretrained.events import cut_events, frame_times
from videoprose.models.settings import PretrainedSettings
from videoprose.pipeline.engine.executors.job import ItemWorker, Job, Resources
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.step import Step
from videoprose.pipeline.families.base import Corpus
from videoprose.pipeline.inputs.feature_reader import FeatureReader
from videoprose.pipeline.inputs.video import Segment, Video

VERSION = 2  # raised when the same inputs would give other segments


def cutting_inputs(settings: PretrainedSettings) -> dict[str, object]:
    return settings.model_dump(include={"event_price", "max_frames", "frames_per_event"})


class Cutting(Step[Video]):
    fields = frozenset({"segments"})

    def __init__(self, corpus: Corpus, videos: Iterable[Video], settings: PretrainedSettings) -> None:
        name = digest([VERSION, corpus.reader.recipe_keys, cutting_inputs(settings)])
        super().__init__(corpus.folder / "segments" / f"{name}.jsonl", {each.id: each.unlabelled() for each in videos})
        self._make_worker = partial(CuttingWorker, corpus.reader, settings)

    def key(self, item: Video) -> str:
        return item.fingerprint

    def plan(self, pending: dict[str, Video]) -> tuple[Job, dict[str, Video]]:
        return Job("cutting", self._make_worker, most_in_process=2000, chunk_size=16, gigabytes=0.5), pending

    def segments(self) -> dict[str, list[Segment]]:
        return {
            name: [Segment(self.items[name], start, end, tuple(frames)) for start, end, frames in record["segments"]]
            for name, record in self.results().items()
        }


class CuttingWorker(ItemWorker):
    def __init__(self, features: FeatureReader, settings: PretrainedSettings, _: Resources) -> None:
        self._features, self._settings = features, settings

    def process(self, item: Video) -> Record:
        duration = item.duration
        assert duration is not None
        events = cut_events(list(self._features.streams(item).values()), duration, self._settings)
        return {
            "segments": [
                (event[0] * duration, event[1] * duration, frame_times(event, duration, self._settings))
                for event in events
            ]
        }
