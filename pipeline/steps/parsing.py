"""Parse captions into sentences and triplets. Each distinct caption is parsed once."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from videoprose.common.files import digest
from videoprose.models.text import spacy_model
from videoprose.pipeline.engine.executors.job import Job, Resources, Worker
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.step import Step


class ParseWorker(Worker):
    def __init__(self, model: str, _: Resources) -> None:
        self._nlp = spacy_model.load(model)

    def run(self, chunk: Sequence[str]) -> list[Record]:
        from videoprose.models.text.triplets import parse_captions

        return [{"sentences": [each.to_json() for each in paragraph]} for paragraph in parse_captions(self._nlp, chunk)]


class Parsing(Step[str]):
    unit = "caption"

    def __init__(self, journal: Path, captions: Iterable[str], model: str) -> None:
        super().__init__(journal, {caption: caption for caption in captions})
        self._model = model

    def key(self, item: str) -> str:
        return digest(item)

    def plan(self, pending: dict[str, str]) -> tuple[Job, dict[str, str]]:
        spacy_model.locate(self._model)  # downloaded here, where the user sees it. Other machines fetch their own
        make_worker = partial(ParseWorker, self._model)
        return Job("triplets", make_worker, handful=20_000, chunk_size=128, gigabytes=1.5), pending
