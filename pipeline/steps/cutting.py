"""Cut each video into the events that a pretrained model will describe."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from videoprose.common.files import digest
from videoprose.models.insight import Stretch
from videoprose.models.pretrained.events import cut_events
from videoprose.models.settings import PretrainedSettings
from videoprose.pipeline.engine.executors.job import Job, Resources, VideoWorker
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.step import Step
from videoprose.pipeline.inputs.feature_reader import FeatureReader
from videoprose.pipeline.inputs.manifest import Video

VERSION = 1  # raised when the same inputs would give another result


class CutWorker(VideoWorker):
    def __init__(self, features: FeatureReader, settings: PretrainedSettings, _: Resources) -> None:
        self._features, self._settings = features, settings

    def process(self, item: Video) -> Record:
        assert item.duration is not None
        return {"events": cut_events(self._features.streams(item), item.duration, self._settings)}


class Cutting(Step[Video]):
    def __init__(
        self, folder: Path, videos: Iterable[Video], features: FeatureReader, settings: PretrainedSettings
    ) -> None:
        self._make_worker = partial(CutWorker, features, settings)
        used = settings.model_dump(include={"event_price", "max_frames", "frames_per_event"})
        name = digest([VERSION, features.recipe_keys, used])
        super().__init__(folder / f"{name}.jsonl", {video.id: video for video in videos})

    def key(self, item: Video) -> str:
        return item.fingerprint

    def plan(self, pending: dict[str, Video]) -> tuple[Job, dict[str, Video]]:
        return Job("events", self._make_worker, handful=2000, chunk_size=16, gigabytes=0.5), pending

    def events(self) -> dict[str, list[Stretch]]:
        return {name: list(map(tuple, record["events"])) for name, record in self.results().items()}
