"""SFG and SGN: small captioners that read feature streams, and learn their words from the user's captions."""

import json
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, ClassVar

from videoprose.common.devices import choose_device, one_torch_thread
from videoprose.common.errors import UsageError
from videoprose.common.files import digest
from videoprose.common.hub import known_revision, model_folder, portable_name
from videoprose.models.bundle import Bundle
from videoprose.models.rows import Rows, thinned
from videoprose.models.segmentation import LONGEST_SECONDS
from videoprose.models.settings import VIDEOS_PER_BATCH, DecodingSettings, PretrainedSettings, SFGSettings, SGNSettings
from videoprose.models.text.vocabulary import Vocabulary
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.executors.job import Job, Resources, Worker
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.step import Step
from videoprose.pipeline.families.base import Corpus, Describer, Family, lengths_of
from videoprose.pipeline.families.cutting import cut
from videoprose.pipeline.families.starting_point import StartingPoint
from videoprose.pipeline.inputs.feature_reader import FeatureReader
from videoprose.pipeline.inputs.video import Segment, Video
from videoprose.pipeline.outputs.caption import AS_WRITTEN, BUILT, Caption
from videoprose.pipeline.settings.keys import Pins, keyed

VERSION = 3  # raised when the same inputs would give other sentences
PAUSE_SECONDS = 1.5  # no segment spans a longer gap between events


class FromScratch(Family):
    needs_triplets, style = True, AS_WRITTEN
    ignores = (
        *("train.processes", "*.in_prompt", "grounding.*"),
        *("questions", "context*", "language", "paragraphs.*"),
    )
    training_gigabytes = 3.0

    def check_training(self) -> None:
        if not self.config.train.epochs:
            raise UsageError(f"train.epochs is 0, but {self.config.model} knows nothing until it is trained. Raise it.")
        if self.starting_point:
            self.starting_point.check()
        source = self.config.train.word_vectors
        if source is None or Path(source).exists():
            return
        if source.count("/") != 1 or Path(source).suffix in (".txt", ".vec", ".zip"):
            raise UsageError(f"train.word_vectors is {source}, which does not exist. Check the path.")
        self._pins.note(source, revision=known_revision(source))

    def fetch(self) -> None:
        if start := self.starting_point:
            start.load(start.settings(self.own))
        if (source := self.config.train.word_vectors) and not Path(source).exists():
            self._pins.note(source, revision=model_folder(source, "train.word_vectors").name)

    def check_trained(self, bundle: Path) -> None:
        has, asked = Bundle.read(bundle).settings, self.own.model_dump(exclude_unset=True)
        if kept := [f"{self.group}.{key}={has[key]}" for key, value in asked.items() if has.get(key, value) != value]:
            why = "from train.start_from" if self.starting_point else "from the release that began it"
            log.warning("The model keeps %s %s. To change that, train afresh in another --out.", ", ".join(kept), why)

    def check_model(self, bundle: Path | None) -> None:
        assert bundle is not None
        Bundle.read(bundle).load_model(bundle, choose_device("cpu"))

    def check_features(self, bundle: Path | None, reader: FeatureReader, videos: Sequence[Video]) -> None:
        from videoprose.pipeline.families.streams import check_streams

        assert bundle is not None
        check_streams(bundle, reader, videos)

    def rehearse(self, rows: Mapping[str, Rows], captions: Mapping[str, Sequence[Sequence[str]]]) -> dict[str, float]:
        from videoprose.pipeline.families.rehearsal import rehearse

        return rehearse(self, list(rows.values()), captions)

    def prepare(self, corpus: Corpus) -> Generator[Step[Any], None, Corpus]:
        """A video far longer than any in training is cut into segments of the usual length, where scenes change."""
        if corpus.shots is not None:
            shots = {
                each.id: [Segment(each.unlabelled(), *shot[:2]) for shot in corpus.shots[each.id]]
                for each in corpus.videos
            }
            return replace(corpus, segments=shots)
        seen = Bundle.read(self.bundle).training if self.bundle else lengths_of(corpus.split("train"))
        usual, longest = self._lengths(seen)
        described = (video for video in corpus.videos if video.split != "train")
        if not (long := [video for video in described if (video.duration or 0) > longest]):
            return corpus
        if count := self.config.features.count:  # which leaves a segment no rows of its own
            warning = f"is far longer than the training videos, and features.count gives it only {count} rows"
            return replace(corpus, warnings=dict.fromkeys((video.id for video in long), warning))
        events = yield from cut(corpus, long, PretrainedSettings(frames_per_event=1), 2 * usual)
        return replace(corpus, segments={video: list(_joined(each, usual)) for video, each in events.items()})

    def _lengths(self, seen: Mapping[str, Any]) -> tuple[float, float]:
        """Of a segment, and of the longest video that is one. A bundle may not say what it has seen."""
        if "longest_seconds" in seen:
            return seen["usual_seconds"], 2 * seen["longest_seconds"]
        unthinned = self.own.max_frames / self.config.features.rate
        return min(unthinned, LONGEST_SECONDS), max(1.25 * unthinned, 2 * LONGEST_SECONDS)

    def training_inputs(self, corpus: Corpus) -> dict[str, Any]:
        source = self.config.train.word_vectors
        departures = self._pins.departures(str(source), revision=known_revision(source))
        inputs = super().training_inputs(corpus)
        inputs["train"]["word_vectors"] = self._word_vectors
        if self.starting_point:
            inputs["train"]["start_from"] = self.starting_point.checksum
        return inputs | {"word_vectors": departures}

    def caption_inputs(self, bundle: Path | None) -> dict[str, Any]:
        assert bundle is not None
        return {"the model": Bundle.read(bundle).weights_checksum, "captions": keyed("captions", self.config.captions)}

    def train(self, corpus: Corpus, run: Path) -> str:
        from videoprose.pipeline.families.from_scratch_training import train_bundle

        return train_bundle(self, corpus, run, self.starting_point)

    def load(self, bundle: Path | None, corpus: Corpus, journals: Path) -> Describer:
        assert bundle is not None
        return Writing(journals, corpus, bundle, self.config.captions, self.style)

    @cached_property
    def starting_point(self) -> StartingPoint | None:
        folder = self.config.train.start_from
        return None if folder is None else StartingPoint(folder, self.config, self._pins)

    @cached_property
    def _word_vectors(self) -> str | None:
        return portable_name(self.config.train.word_vectors)

    @cached_property
    def _pins(self) -> Pins:
        return Pins(self.config.out)


class SFG(FromScratch):
    purpose = "writes a paragraph for an untrimmed video"
    group, settings = "sfg", SFGSettings


class SGN(FromScratch):
    purpose = "writes a sentence for a clip"
    group, settings = "sgn", SGNSettings
    style = BUILT  # of a long video's sentences
    defaults: ClassVar = {
        "train.epochs": 6,
        "train.batch_size": 64,
        "train.learning_rate": 4e-3,
        "train.max_words": 20,
        "train.validation.consensus_samples": 256,
        "train.validation.beam_width": 5,
        "train.validation.length_penalty": 1.6,
        "train.validation.max_words": 20,
        "captions.consensus_samples": 512,
        "captions.beam_width": 5,
        "captions.length_penalty": 1.6,
        "captions.max_words": 20,
        "evaluate.protocol": "coco",
    }


class Writing(Describer):
    def __init__(self, journals: Path, corpus: Corpus, bundle: Path, settings: DecodingSettings, style: str) -> None:
        description, self._search, self._style = Bundle.read(bundle), settings.search, style
        name = digest([VERSION, description.weights_checksum, corpus.reader.recipe_keys, keyed("captions", settings)])
        super().__init__(journals / f"{name}.jsonl", corpus, description.model.upper())
        self._make_worker = partial(WritingWorker, bundle.absolute(), corpus.reader, settings)

    def caption(self, video: Video, said: Sequence[tuple[Segment, Record]]) -> Caption:
        return replace(super().caption(video, said), style=self._style)

    def plan(self, pending: dict[str, Segment]) -> tuple[Job, dict[str, Segment]]:
        # Beam search takes videos together, and quickly. Consensus takes a second or so over each.
        most_in_process, chunk_size = (2000, VIDEOS_PER_BATCH) if self._search == "beam" else (50, 1)
        return Job("captions", self._make_worker, most_in_process, chunk_size, uses_gpu=True), pending


class WritingWorker(Worker):
    def __init__(self, folder: Path, features: FeatureReader, settings: DecodingSettings, resources: Resources) -> None:
        bundle = Bundle.read(folder)
        self._model = bundle.load_model(folder, choose_device(resources.device))
        self._vocabulary = Vocabulary(bundle.vocabulary)
        self._rows_of, self._settings = lru_cache(1)(features.rows), settings

    def run(self, chunk: Sequence[Segment]) -> list[Record]:
        from videoprose.models.decoding.describe import describe
        from videoprose.models.decoding.explain import explain

        inputs, records = [thinned(self._rows_in(segment), self._model.max_frames) for segment in chunk], []
        with one_torch_thread():
            captions = describe(self._model, self._vocabulary, inputs, self._settings)
            for rows, sentences in zip(inputs, captions, strict=True):
                stretches, insight = explain(self._model, self._vocabulary, rows, sentences)
                records.append({"sentences": sentences, "stretches": stretches, "insight": json.dumps(insight)})
        return records

    def _rows_in(self, segment: Segment) -> Rows:
        rows = self._rows_of(segment.video)
        first = min(round(segment.place(0) * len(rows)), len(rows) - 1)
        return rows[first : max(first + 1, round(segment.place(1) * len(rows)))]


def _joined(events: Sequence[Segment], usual: float) -> Iterator[Segment]:
    """Neighbours together, while that brings them nearer the usual length."""
    first = 0
    for at, event in enumerate(events):
        start, end, following = events[first].start, event.end or 0, events[at + 1 : at + 2]
        if (
            not following
            or following[0].start - end > PAUSE_SECONDS
            or end + (following[0].end or 0) > 2 * (start + usual)
        ):
            yield Segment(event.video, start, end)
            first = at + 1
