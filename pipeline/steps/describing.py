"""Write each video's caption from its features. Nothing here is given a reference."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from videoprose.common.devices import choose_device, one_torch_thread
from videoprose.common.files import digest
from videoprose.models.bundle import Bundle
from videoprose.models.rows import thinned
from videoprose.models.settings import DecodingSettings
from videoprose.pipeline.engine.executors.job import Job, Resources, Worker
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.step import Step
from videoprose.pipeline.inputs.feature_reader import FeatureReader
from videoprose.pipeline.inputs.manifest import Video
from videoprose.pipeline.outputs.caption import Caption

VERSION = 3  # raised when the same inputs would give another result
VIDEOS_PER_BATCH = 32


class DescribeWorker(Worker):
    def __init__(self, folder: Path, features: FeatureReader, settings: DecodingSettings, resources: Resources) -> None:
        from videoprose.models.text.vocabulary import Vocabulary

        bundle = Bundle.read(folder)
        self._model = bundle.load_model(folder, choose_device(resources.device))
        self._vocabulary = Vocabulary(bundle.vocabulary)
        self._features, self._settings = features, settings

    def run(self, chunk: Sequence[Video]) -> list[Record]:
        from videoprose.models.decoding.describe import describe
        from videoprose.models.decoding.explain import explain

        videos, records = [thinned(self._features.rows(video), self._model.max_frames) for video in chunk], []
        with one_torch_thread():
            captions = describe(self._model, self._vocabulary, videos, self._settings)
            for rows, sentences in zip(videos, captions, strict=True):
                stretches, insight = explain(self._model, self._vocabulary, rows, sentences)
                records.append({"sentences": sentences, "stretches": stretches, "insight": json.dumps(insight)})
        return records


class Describing(Step[Video]):
    def __init__(
        self, folder: Path, videos: Iterable[Video], bundle: Path, features: FeatureReader, settings: DecodingSettings
    ) -> None:
        self._make_worker = partial(DescribeWorker, bundle.absolute(), features, settings)
        description = Bundle.read(bundle)
        self._search, self._model = settings.search, description.model.upper()
        name = digest([VERSION, description.weights_checksum, features.recipe_keys, settings.model_dump()])
        super().__init__(folder / f"{name}.jsonl", {video.id: replace(video, captions=()) for video in videos})

    def key(self, item: Video) -> str:
        return item.fingerprint

    def plan(self, pending: dict[str, Video]) -> tuple[Job, dict[str, Video]]:
        # Beam search takes videos together, and quickly. Consensus takes a second or so over each.
        handful, chunk_size = (2000, VIDEOS_PER_BATCH) if self._search == "beam" else (50, 1)
        return Job("captions", self._make_worker, handful, chunk_size, uses_gpu=True), pending

    def captions(self) -> list[Caption]:
        results = self.results().items()
        return [Caption.from_record(record, self.items[name], self._model) for name, record in results]
