"""Stage 3: the training captions as sentences and triplets, and their vocabulary. No other split is looked at."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from videoprose.common.errors import UserError
from videoprose.common.files import digest, read_json, read_json_lines, write_json, write_json_lines
from videoprose.common.hub import portable_name
from videoprose.models.text import spacy_model
from videoprose.models.text.sentence import Paragraph, Sentence
from videoprose.models.text.vocabulary import Vocabulary
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.executors.job import Job, Resources, Worker
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.stage import Stage
from videoprose.pipeline.engine.step import Policy, Step, causes
from videoprose.pipeline.settings.keys import keyed
from videoprose.pipeline.stages.raw_videos import RawVideos


class Triplets(Stage):
    name = "triplets"

    def __init__(self, folder: Path, raw_videos: RawVideos) -> None:
        super().__init__(folder, raw_videos)
        self.config, self._raw_videos = raw_videos.config, raw_videos
        self.skipped = None if raw_videos.family.needs_triplets else f"{self.config.model} needs none"

    def inputs(self) -> dict[str, Any]:
        settings = keyed("triplets", self.config.triplets) | {"spacy_model": self._parser}
        return {"triplets": settings, "the training captions": digest(self._captions)}

    def make_steps(self) -> Iterator[Step[Any]]:
        yield self.step

    def outputs(self) -> list[str]:
        return ["triplets.jsonl", "vocabulary.json"]

    def check(self) -> None:
        if not self.has_run_with("triplets.spacy_model", self._parser):
            spacy_model.locate(self.config.triplets.spacy_model)

    def work(self, executor: Executor, policy: Policy) -> str:
        if not self._captions:
            raise UserError(
                "No video is in the train split. Add a split column with train in it, pass --splits, or add videos."
            )
        self.run_steps(executor, Policy(retry_failed=True))
        if failures := self.step.failures():
            raise UserError(f"Some captions could not be parsed. Run again.\n{causes(failures)}")
        parsed = {caption: record["sentences"] for caption, record in self.step.results().items()}
        records = [
            {"id": video, "captions": [parsed[text] for text in texts]} for video, texts in self._captions.items()
        ]
        sentences = [
            Sentence.from_json(each) for texts in self._captions.values() for text in texts for each in parsed[text]
        ]
        vocabulary = Vocabulary.build(sentences, self.config.triplets.min_count)
        if not vocabulary.words:
            raise UserError("No word occurs often enough in the training captions. Pass --set triplets.min_count=1.")
        write_json_lines(self.folder / "triplets.jsonl", records)
        write_json(self.folder / "vocabulary.json", {"words": vocabulary.words})
        self.step.journal.keep_only(self.step.keys.values())
        return f"{len(sentences)} sentences, {len(vocabulary.words)} words"

    def vocabulary(self) -> Vocabulary:
        return Vocabulary(read_json(self.folder / "vocabulary.json")["words"])

    def paragraphs(self) -> dict[str, list[Paragraph]]:
        return {
            record["id"]: [[Sentence.from_json(each) for each in caption] for caption in record["captions"]]
            for record in read_json_lines(self.folder / "triplets.jsonl")
        }

    @cached_property
    def _parser(self) -> str | None:
        return portable_name(self.config.triplets.spacy_model)

    @cached_property
    def _captions(self) -> dict[str, tuple[str, ...]]:
        return {video.id: video.captions for video in self._raw_videos.videos if video.split == "train"}

    @cached_property
    def step(self) -> "Parsing":
        journal = self.folder / "journals" / f"{digest([self.version, self._parser])}.jsonl"
        captions = (caption for texts in self._captions.values() for caption in texts)
        return Parsing(journal, captions, self.config.triplets.spacy_model)


class Parsing(Step[str]):
    """Each distinct caption is parsed once."""

    unit, fields = "caption", frozenset({"sentences"})

    def __init__(self, journal: Path, captions: Iterable[str], model: str) -> None:
        super().__init__(journal, {caption: caption for caption in captions})
        self._model = model

    def key(self, item: str) -> str:
        return digest(item)

    def plan(self, pending: dict[str, str]) -> tuple[Job, dict[str, str]]:
        spacy_model.locate(self._model)  # downloaded here, where the user sees it. Other machines fetch their own
        make_worker = partial(ParseWorker, self._model)
        return Job("triplets", make_worker, most_in_process=20_000, chunk_size=128, gigabytes=1.5), pending


class ParseWorker(Worker):
    def __init__(self, model: str, _: Resources) -> None:
        self._nlp = spacy_model.load(model)

    def run(self, chunk: Sequence[str]) -> list[Record]:
        from videoprose.models.text.triplets import parse_captions

        return [{"sentences": [each.to_json() for each in paragraph]} for paragraph in parse_captions(self._nlp, chunk)]
