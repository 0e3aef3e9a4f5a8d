"""SFG and SGN: small captioners that read feature streams, and learn their words from the user's captions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from videoprose.common.errors import UsageError
from videoprose.common.hub import known_revision, model_folder, portable_name
from videoprose.models.bundle import Bundle
from videoprose.models.settings import PretrainedSettings, SFGSettings, SGNSettings
from videoprose.pipeline.corpus import Corpus
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.families.base import Family, ModelType, durations_of
from videoprose.pipeline.families.starting_point import StartingPoint
from videoprose.pipeline.inputs.video import Segment
from videoprose.pipeline.ops.decoding import decode_captions
from videoprose.pipeline.ops.segmentation import cut_into_events
from videoprose.pipeline.outputs.caption import AS_WRITTEN, BUILT, Caption
from videoprose.pipeline.settings.keys import ResolvedNames, keyed

PAUSE_SECONDS = 1.5  # no segment spans a longer gap between events


class FromScratch(Family):
    def train(self, run: Run, corpus: Corpus, folder: Path) -> str:
        from videoprose.pipeline.families.from_scratch_training import train_bundle

        assert run.executor
        run.executor.release()  # training runs on this machine, and wants its memory and its cores
        return train_bundle(self, corpus, folder, self._starting_point)

    def caption(self, run: Run, corpus: Corpus, journals: Path) -> list[Caption]:
        assert self.bundle
        # SFG writes whole paragraphs. SGN's sentences about a long video have yet to be made into one.
        return decode_captions(run, corpus, self.bundle, journals, BUILT if self.config.model == "sgn" else AS_WRITTEN)

    def segment(self, run: Run, corpus: Corpus) -> Corpus:
        """Cut a video that is far longer than any in training into segments of the usual length, between scenes."""
        if corpus.shots is not None:
            shots = {
                video.id: [Segment(video.unlabelled(), shot.start, shot.end) for shot in corpus.shots[video.id]]
                for video in corpus.videos
            }
            return replace(corpus, segments=shots)
        seen = Bundle.read(self.bundle).training if self.bundle else durations_of(corpus.split("train"))
        if "longest_seconds" not in seen:  # imported features have no durations
            return corpus
        usual, limit = seen["usual_seconds"], 2 * seen["longest_seconds"]
        long = [video for video in corpus.videos if video.split != "train" and (video.duration or 0) > limit]
        count = self.config.features.count
        if count:  # which leaves a segment no features of its own
            for video in long:
                run.warn(
                    video.id,
                    f"is far longer than the training videos, and features.count gives it only {count} feature vectors",
                )
        if count or not long:
            return corpus
        events = cut_into_events(run, corpus, long, PretrainedSettings(frames_per_event=1), longest=2 * usual)
        segments = {video: list(_joined(of_video, usual)) for video, of_video in events.items()}
        return replace(corpus, segments=segments).without({video.id for video in long} - segments.keys())

    def check(self, stage: str, is_first_use: bool) -> None:
        if stage != "train":
            return
        if not self.config.train.epochs:
            raise UsageError(
                f"train.epochs is 0, but {self.config.model} has no pretrained weights. Set it to 1 or more."
            )
        start = self._starting_point
        if start:
            start.check()
            if is_first_use:
                start.load(start.settings(self.settings))
        source = self.config.train.word_vectors
        if source is None or Path(source).exists():
            return
        if source.count("/") != 1 or Path(source).suffix in (".txt", ".vec", ".zip"):
            raise UsageError(f"train.word_vectors is {source}, which does not exist. Check the path.")
        revision = model_folder(source, "train.word_vectors").name if is_first_use else known_revision(source)
        ResolvedNames(self.config.out).record(source, revision=revision)

    def training_key(self, corpus: Corpus) -> dict[str, Any]:
        source, key = self.config.train.word_vectors, super().training_key(corpus)
        key["train"]["word_vectors"] = portable_name(source)
        if self._starting_point:
            key["train"]["start_from"] = self._starting_point.checksum
        key["word_vectors"] = ResolvedNames(self.config.out).changes(str(source), revision=known_revision(source))
        return key

    def caption_key(self) -> dict[str, Any]:
        assert self.bundle
        checksum = Bundle.read(self.bundle).weights_checksum
        return {"the model": checksum, "captions": keyed("captions", self.config.captions)}

    def warn_of_kept_settings(self, bundle: Path) -> None:
        """Name the settings that the user gave, and that the finished bundle does not have."""
        has, asked = Bundle.read(bundle).settings, self.settings.model_dump(exclude_unset=True)
        group = self.model_type.group
        kept = [f"{group}.{key}={has[key]}" for key, value in asked.items() if has.get(key, value) != value]
        if kept:
            why = "from train.start_from" if self._starting_point else "from the checkpoint that it resumed"
            log.warning(
                "The model keeps %s %s. To change that, train a new model in another --out.", ", ".join(kept), why
            )

    @cached_property
    def _starting_point(self) -> StartingPoint | None:
        folder = self.config.train.start_from
        return None if folder is None else StartingPoint(folder, self.config, ResolvedNames(self.config.out))


SFG = ModelType(
    FromScratch,
    "writes a paragraph for an untrimmed video",
    "sfg",
    SFGSettings,
    ignores=(
        *("train.processes", "*.in_prompt", "grounding.*", "paragraphs.*"),
        *("questions", "describe", "fields", "context*", "language"),
    ),
    needs_triplets=True,
    training_gigabytes=3.0,
)
SGN = replace(
    SFG,
    purpose="writes a sentence for a clip",
    group="sgn",
    settings=SGNSettings,
    defaults={
        "train.epochs": 6,
        "train.batch_size": 64,
        "train.learning_rate": 4e-3,
        "train.max_words": 20,
        "train.temporal_dropout": 0.95,  # each clip has many captions, so a model that sees it whole learns it by heart
        "train.validation.consensus_samples": 256,
        "train.validation.beam_width": 5,
        "train.validation.length_penalty": 1.6,
        "train.validation.max_words": 20,
        "captions.consensus_samples": 512,
        "captions.beam_width": 5,
        "captions.length_penalty": 1.6,
        "captions.max_words": 20,
        "evaluate.protocol": "coco",
    },
)


def _joined(events: Sequence[Segment], usual: float) -> Iterator[Segment]:
    """Join neighbouring events, for as long as that brings them nearer the usual length."""
    first = 0
    for number, event in enumerate(events):
        start, end = events[first].start, event.end or 0
        if number + 1 < len(events):
            following = events[number + 1]
            is_nearer_with_it = end + (following.end or 0) <= 2 * (start + usual)
            if following.start - end <= PAUSE_SECONDS and is_nearer_with_it:
                continue
        yield Segment(event.video, start, end)
        first = number + 1
