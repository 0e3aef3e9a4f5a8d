"""What the stages ask of a family of models: to prepare videos, to train a bundle, and to load one as a describer."""

import copy
import json
import statistics
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

from videoprose.common.devices import Hardware
from videoprose.common.errors import UsageError, VideoError
from videoprose.common.files import digest
from videoprose.common.settings import Settings
from videoprose.extract.video import Pixels
from videoprose.models.bundle import Bundle
from videoprose.models.insight import Stretch
from videoprose.models.pretrained.briefing import Briefing
from videoprose.models.rows import Rows
from videoprose.models.text.sentence import Paragraph
from videoprose.models.text.vocabulary import Vocabulary
from videoprose.pipeline.engine.executors.job import Worker
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.step import Step
from videoprose.pipeline.inputs.feature_reader import FeatureReader
from videoprose.pipeline.inputs.frames import FrameReader, FrameStore
from videoprose.pipeline.inputs.video import ScreenText, Segment, Shot, Transcript, Video
from videoprose.pipeline.outputs.caption import AS_WRITTEN, BUILT, Caption
from videoprose.pipeline.settings.common import CommonSettings
from videoprose.pipeline.settings.keys import keyed

# In a training run's folder.
CHECKPOINT, LOG, CURVES, BUNDLE = "checkpoint.safetensors", "log.jsonl", "tensorboard", "model"


@dataclass(frozen=True)
class Corpus:
    """Videos, and what the stages have made of them."""

    videos: Sequence[Video]
    reader: FeatureReader
    folder: Path  # of the features stage, for a family's own journals
    frames: FrameStore
    segments: Mapping[str, Sequence[Segment]] = field(default_factory=dict)  # by video; one that isn't here is whole
    captioned: Mapping[str, Caption] = field(default_factory=dict)  # carried over whole, so they have no segments
    transcripts: Mapping[str, Transcript] = field(default_factory=dict)
    warnings: Mapping[str, str] = field(default_factory=dict)  # the family's, by video
    speech_in_segments: bool = False
    shots: Mapping[str, Sequence[Shot]] | None = None  # where they take the place of the family's own cutting
    screen_texts: Mapping[str, tuple[ScreenText, ...]] = field(default_factory=dict)
    text_in_segments: bool = False
    contexts: Mapping[str, str] = field(default_factory=dict)
    language: str | None = None  # to write in
    paragraphs: Mapping[str, list[Paragraph]] = field(default_factory=dict)  # by training video, with their triplets
    vocabulary: Vocabulary | None = None

    def split(self, name: str) -> list[Video]:
        return [video for video in self.videos if video.split == name]

    def segments_of(self, video: Video) -> Sequence[Segment]:
        segments = self.segments[video.id] if video.id in self.segments else [Segment(video.unlabelled())]
        return list(map(self.briefed, segments))

    def briefed(self, segment: Segment) -> Segment:
        video = segment.video.id
        speech = self.transcripts[video].cues if self.speech_in_segments and video in self.transcripts else ()
        shown = self.screen_texts.get(video, ()) if self.text_in_segments else ()
        told = Briefing(
            segment.words_in(speech), segment.words_in(shown), self.contexts.get(video, ""), self.language or ""
        )
        return replace(segment, told=told) if any(told) else segment


class SegmentStep(Step[Segment]):
    """Work by segment. A video fails with any of its segments."""

    unit = "segment"

    def __init__(self, journal: Path, segments: Iterable[Segment]) -> None:
        super().__init__(journal, {f"{each.video.id}/{each.start}/{each.end}": each for each in segments})

    def key(self, item: Segment) -> str:
        return item.key

    def group(self, item: Segment) -> str:
        return item.video.fingerprint

    def still_holds(self, item: Segment, record: Record) -> bool:
        return "failure" not in record or item.video.still_fails(record)

    def failures(self) -> dict[str, str]:
        return {self.items[name].video.id: reason for name, reason in super().failures().items()}


class FrameWorker(Worker):
    """Reads a chunk's frames, and hands over all that it could read at once."""

    def __init__(self, store: FrameStore) -> None:
        self._reader = FrameReader(store)

    @abstractmethod
    def process(self, segments: Sequence[Segment], frames: Sequence[list[Pixels]]) -> list[Record]: ...

    def run(self, chunk: Sequence[Segment]) -> list[Record]:
        found = list(zip(chunk, self._reader.of_each(chunk), strict=True))
        read = [(segment, frames) for segment, frames in found if not isinstance(frames, VideoError)]
        records = iter(self.process(*zip(*read, strict=True)) if read else ())
        return [each.video.failure(got) if isinstance(got, VideoError) else next(records) for each, got in found]

    def close(self) -> None:
        self._reader.close()


class Describer(SegmentStep):
    """The step that runs a model. A subclass writes `plan`, whose `Job` says how to make a `Worker` that loads it.

    For each segment a worker gives `sentences`, and if it can `stretches` (each sentence's start and end, as shares of
    the segment), `confidences` and `insight` (models/insight.py, as JSON).
    """

    fields = frozenset({"sentences"})

    def __init__(self, journal: Path, corpus: Corpus, author: str) -> None:
        super().__init__(journal, (segment for video in corpus.videos for segment in corpus.segments_of(video)))
        self.corpus, self.author = corpus, author

    def key(self, item: Segment) -> str:
        return digest([item.key, *item.told.key]) if any(item.told) else item.key

    def follow_ups(self) -> Iterator[Step[Any]]:
        """Steps that add to its captions, once it has finished."""
        yield from ()

    def captions(self) -> list[Caption]:
        """Of the videos that have nothing left to do, and did not fail throughout."""
        said: dict[str, list[tuple[Segment, Record]]] = {}
        for name, record in self.results().items():
            said.setdefault(self.items[name].video.id, []).append((self.items[name], record))
        waiting = self.pending()
        left_out = {item.video.id for name, item in self.items.items() if self.keys[name] in waiting}
        left_out |= self.failures().keys() - said.keys()
        return [
            self.completed(self.corpus.captioned.get(video.id) or self.caption(video, said.get(video.id, [])))
            for video in self.corpus.videos
            if video.id not in left_out
        ]

    def caption(self, video: Video, said: Sequence[tuple[Segment, Record]]) -> Caption:
        sentences: list[str] = []
        stretches: list[Stretch] = []
        confidences: list[float | None] = []
        for segment, record in said:
            count = len(record["sentences"])
            sentences += record["sentences"]
            shares = record.get("stretches") or [(at / count, (at + 1) / count) for at in range(count)]
            stretches += [(segment.place(start), segment.place(end)) for start, end in shares]
            confidences += record.get("confidences") or [None] * count
        seen = [round(time / (video.duration or 1), 6) for segment, _ in said for time in segment.frames]
        insight = said[0][1].get("insight") if len(said) == 1 and said[0][0].is_whole else None
        return Caption.of(video, self.author, insight or json.dumps({"seen": seen})).saying(
            sentences, stretches, confidences
        )

    def completed(self, caption: Caption) -> Caption:
        """With all else that is known of its video."""
        corpus, video = self.corpus, caption.id
        if transcript := corpus.transcripts.get(video):
            caption = replace(caption, speech=transcript.cues, language=transcript.language)
        if corpus.screen_texts:
            caption = replace(caption, screen_text=corpus.screen_texts.get(video, ()))
        if not caption.timed_sentences[1:]:
            caption = replace(caption, style=AS_WRITTEN)
        elif caption.style == BUILT:
            unbroken = (caption.clock(each.place(0)) for each in corpus.segments.get(video, ()) if each.follows_on)
            caption = replace(caption, unbroken=tuple(unbroken))
        return caption.measured((corpus.shots or {}).get(video, ()))


class Family(ABC):
    """A row of `FAMILIES`. An instance serves one command, and is given all of its settings."""

    purpose: ClassVar[str]  # follows its name in the help
    group: ClassVar[str]  # where its own settings stand in the tree
    settings: ClassVar[type[Settings]]
    defaults: ClassVar[Mapping[str, Any]] = {}  # by dotted key, where it wants others than the common ones
    needs_bundle: ClassVar[bool] = True  # False if it can describe videos untrained
    seconds_per_segment: ClassVar[float] = 0.4  # on one core, for `caption --dry-run`
    needs_triplets: ClassVar[bool] = False
    reads_rows: ClassVar[bool] = True  # False if it needs features only to cut videos
    training_gigabytes: ClassVar[float | None] = None  # of a worker that trains it; None if it takes the whole machine
    ignores: ClassVar[tuple[str, ...]] = ()  # patterns of the common settings that it has no use for

    def __init__(self, config: CommonSettings, bundle: Path | None = None) -> None:
        """`bundle` is given where it exists before any stage runs, as for `caption`."""
        self.config, self.bundle = config, bundle
        self.own: Any = getattr(config, self.group)

    @classmethod
    def claim(cls, name: str, chosen: Mapping[str, Any]) -> dict[str, Any] | None:
        """The settings that follow if `--model NAME` means a model of this family that has no bundle."""
        return None

    def first_choice(self, hardware: Callable[[], Hardware], trains: bool) -> dict[str, Any]:
        """Settings that suit the machine, for a folder that hasn't used this family. The folder remembers them."""
        return {}

    def check_training(self) -> None:  # noqa: B027 - a family may need nothing
        """Refuse now, before hours of extraction, settings that it can't be trained with."""

    def fetch(self) -> None:  # noqa: B027
        """Download what `train` will need, likewise. It isn't called for a run that is trained already."""

    def check_trained(self, bundle: Path) -> None:  # noqa: B027
        """Warn of settings that the finished bundle does not have."""

    def check_model(self, bundle: Path | None) -> None:  # noqa: B027
        """Refuse now a model that `load` could not use."""

    def check_features(self, bundle: Path | None, reader: FeatureReader, videos: Sequence[Video]) -> None:
        """Refuse imported features that the model would misread."""
        raise UsageError(
            "--features needs an SFG or SGN bundle, since other models look at frames. Name it with --model."
        )

    def rehearse(self, rows: Mapping[str, Rows], captions: Mapping[str, Sequence[Sequence[str]]]) -> dict[str, float]:
        """The seconds to expect of its stages, given a typical video's streams and each split's captions by video."""
        return {}

    def check_language(self) -> None:  # noqa: B027
        """Refuse now a `language` that the model can't write."""

    def check_new_model(self) -> None:  # noqa: B027
        """A check that costs something, and so is made only for a model that this folder hasn't used."""

    def to_cut(self, videos: Sequence[Video]) -> list[Video]:
        """Those that `prepare` is sure to `cut`, which are then surveyed while their rows are made."""
        return []

    def prepare(self, corpus: Corpus) -> Generator[Step[Any], None, Corpus]:
        """Yield the steps that it adds to the features stage, each finished when it resumes; return their result."""
        yield from ()
        return corpus

    def prepare_training(self, corpus: Corpus) -> Iterator[Step[Any]]:
        """Likewise, the steps that `train` needs. They are run only if it is."""
        yield from ()

    def settled_on(self, hardware: Callable[[], Hardware]) -> dict[str, str]:
        """What its own `auto` settings come to there, where that changes its captions."""
        return {}

    def having(self, settings: Mapping[str, Any]) -> Self:
        other = copy.copy(self)
        other.own = self.own.model_copy(update=settings)
        return other

    def feature_inputs(self) -> dict[str, Any]:
        """What the result of `prepare` depends on. With the next two, its part of the stages' keys."""
        return {}

    def training_inputs(self, corpus: Corpus) -> dict[str, Any]:
        return {self.group: keyed(self.group, self.own), "train": keyed("train", self.config.train)}

    def caption_inputs(self, bundle: Path | None) -> dict[str, Any]:
        description = Bundle.read(bundle) if bundle else None
        return {"the model": description and description.weights_checksum, self.group: keyed(self.group, self.own)}

    @abstractmethod
    def train(self, corpus: Corpus, run: Path) -> str:
        """Leave a `Bundle` in `run / BUNDLE` and a line for each epoch in `run / LOG`, and say how it went.

        `bundle_of(…).write(folder, weights)` makes one; no other file in it reaches `caption`.
        What it needs to carry on after a kill goes in `run / CHECKPOINT`.
        """

    @abstractmethod
    def load(self, bundle: Path | None, corpus: Corpus, journals: Path) -> Describer:
        """`bundle` is None only for a model that `claim` named.

        The describer's journal goes in `journals`, named by all that decides its words: `digest(caption_inputs(…))`.
        """

    def export(self, bundle: Path, out: Path) -> str:
        """Write the model in a form that other programs load, and say how to use it."""
        raise UsageError(f"{bundle} holds {self.config.model}, which no other program runs. Copy the bundle itself.")

    def bundle_of(self, corpus: Corpus, weights: dict[str, Any], **fields: Any) -> Bundle:
        """The description of what `train` made, with all that `caption` needs to make the same features."""
        from videoprose.models.tensor_files import checksum

        local = {each.stream: self.config.features.weights_of(each.stream) for each in corpus.reader.recipes}
        training = self.config.train.model_dump(mode="json", exclude={"start_from"})  # a path on this machine
        if imported := corpus.reader.file_names:
            training["imported_streams"] = imported
        usual: dict[str, Any] = {
            "model": self.config.model,
            "settings": self.own.model_dump(mode="json"),
            "stream_widths": [],
            "recipes": [recipe.identity() for recipe in corpus.reader.recipes],
            "backbone_weights": {stream: str(path.absolute()) for stream, path in local.items() if path},
            "training": training | lengths_of(corpus.split("train")),
            "vocabulary": [],
        }
        return Bundle(**usual | fields, weights_checksum=checksum(weights))


def lengths_of(videos: Sequence[Video]) -> dict[str, float]:
    durations = [video.duration for video in videos if video.duration]
    return {"usual_seconds": statistics.median(durations), "longest_seconds": max(durations)} if durations else {}
