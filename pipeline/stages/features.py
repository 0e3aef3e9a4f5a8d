"""Stage 2: each stream's rows for every video, and whatever else the family prepares from them."""

import os
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from videoprose.common.errors import UsageError, UserError
from videoprose.common.files import digest
from videoprose.common.hub import known_revision, portable_name
from videoprose.extract.settings import PUBLISHED, SPEECH, Recipe
from videoprose.extract.store import StreamStore
from videoprose.models.screen_text import ScreenReader
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.stage import FAILURES, WARNINGS, Stage, write_reasons
from videoprose.pipeline.engine.step import Policy, Step, causes
from videoprose.pipeline.families.base import Corpus
from videoprose.pipeline.inputs.feature_reader import FeatureReader
from videoprose.pipeline.inputs.sources import source_at
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.inputs.video_tables import check_matches, matched, read_contexts, read_spans, tell_of_others
from videoprose.pipeline.outputs.places import Places
from videoprose.pipeline.settings.keys import Pins
from videoprose.pipeline.stages.extraction import Extraction, Parts, fetch_backbones
from videoprose.pipeline.stages.first_pass import FirstPass
from videoprose.pipeline.stages.raw_videos import RawVideos
from videoprose.pipeline.stages.screen_reading import ScreenReading
from videoprose.pipeline.stages.shooting import Shooting, Task
from videoprose.pipeline.stages.transcription import SpeechEmbedding, Transcription, check_transcriber


class Features(Stage):
    """Imported features were checked with the manifest, and are read where they lie, so they need no extraction."""

    name = "features"

    def __init__(self, folder: Path, raw_videos: RawVideos, prepares: bool = True) -> None:
        """Without `prepares` it leaves out the family's steps."""
        super().__init__(folder, raw_videos)
        self._prepares = prepares
        self._prepared: Corpus | None = None
        self._cut = ""  # what became of the shots
        self.family, self.config, self._raw_videos = raw_videos.family, raw_videos.config, raw_videos
        self._store = self.config.features.store or folder
        self._pins = Pins(folder, self._store)

    @property
    def recipes(self) -> list[Recipe]:
        return [
            recipe.model_copy(update=self._pins.departures(recipe.key, revision=_revision(recipe)))
            for recipe in self._named_recipes
        ]

    @property
    def _picture_recipes(self) -> list[Recipe]:
        return [recipe for recipe in self.recipes if recipe.stream != SPEECH]

    @property
    def _transcriber(self) -> str | None:
        """A name for all that decides the transcripts, if there are to be any."""
        speech = self.config.speech
        if not self.config.hears_speech:
            return None
        revision = self._pins.departures(speech.model, revision=known_revision(speech.model))
        return digest([self._whisper, revision, speech.language])

    @cached_property
    def _whisper(self) -> str | None:
        return portable_name(self.config.speech.model)

    def recipe_inputs(self) -> dict[str, Any]:
        return {recipe.stream: recipe.model_dump(exclude={"stream"}, exclude_defaults=True) for recipe in self.recipes}

    def inputs(self) -> dict[str, Any]:
        videos = [[video.id, video.fingerprint] for video in self._raw_videos.videos]
        speech = {"the speech settings": self._transcriber} if self._transcriber else {}
        asked: dict[str, Any] = {
            "segments.shots": self.config.segments.shots,
            "screen_text.read": self.config.screen_text.read,
        }
        asked |= {"the spans": self._spans and digest(self._spans)}
        made = self.recipe_inputs() | self.family.feature_inputs() | speech
        return made | {name: value for name, value in asked.items() if value} | {"the videos": digest(videos)}

    def outputs(self) -> list[str]:
        return [FAILURES, WARNINGS]

    def check(self) -> None:
        config = self.config
        if self._transcriber and config.imported_features:
            raise UsageError("Speech is heard in videos, so it needs --videos in place of --features.")
        if config.imported_features and (config.screen_text.read or config.segments.are_given):
            raise UsageError(
                "--read-text, --shots and --segments look at frames, so they need videos and no --features."
            )
        if config.context_table or config.segments.table:
            self._check_tables()
        if config.screen_text.read and not self.has_run_with("screen_text.read", True):
            ScreenReader(threads=1)
        if self._transcriber and not self.has_run_with("the speech settings", self._transcriber):
            check_transcriber(self.config.speech)
        if new := [recipe for recipe in self._picture_recipes if not (self._store / recipe.key).exists()]:
            fetch_backbones(self.config.features, new)
        for recipe in self._named_recipes:
            self._pins.note(recipe.key, revision=_revision(recipe))
        if self._transcriber:
            self._pins.note(self.config.speech.model, revision=known_revision(self.config.speech.model))

    def make_steps(self) -> Iterator[Step[Any]]:
        config, extraction = self.config, self._extraction()
        cuts = self._prepares and not config.segments.are_given
        to_cut = self.family.to_cut(list(extraction.items.values())) if cuts else []
        if (first_pass := FirstPass(self.folder, to_cut, config.features.decode_deadline, extraction)).items:
            yield first_pass
        yield Parts(extraction)
        yield extraction
        failed = extraction.failures()
        videos = [video for video in self._raw_videos.videos if video.id not in failed]
        stores = {recipe.stream: StreamStore(self._store.absolute(), recipe) for recipe in self.recipes}
        transcripts = {}
        if self._transcriber:
            yield (transcription := Transcription(self.folder, videos, config, self._transcriber))
            transcripts = transcription.transcripts()
        if SPEECH in stores:
            heard = {video.id: (video.unlabelled(), transcripts[video.id]) for video in videos}
            yield SpeechEmbedding(self.folder, heard, stores[SPEECH], config.features.weights_of(SPEECH))
        reader = FeatureReader(list(stores.values()), config.imported_features)
        corpus = Corpus(videos, reader, self.folder, config.frame_store(self.folder.parent))
        corpus = replace(corpus, transcripts=transcripts, speech_in_segments=config.speech.in_prompt)
        self._prepared = (yield from self._prepare(corpus)) if self._prepares else corpus

    def _prepare(self, corpus: Corpus) -> Generator[Step[Any], None, Corpus]:
        config = self.config
        if config.segments.are_given:
            yield (shooting := Shooting(self.folder, self._to_shoot(corpus.videos), corpus.frames.deadline))
            shots, self._cut = shooting.shots(), f", {shooting.summary()}"
            corpus = replace(corpus, videos=[each for each in corpus.videos if each.id in shots], shots=shots)
        corpus = yield from self.family.prepare(corpus)
        if config.screen_text.read:
            yield (reading := ScreenReading(corpus))
            corpus = replace(corpus, screen_texts=reading.texts(), text_in_segments=config.screen_text.in_prompt)
        own = {video: self._contexts[name] for name, video in matched(self._contexts, corpus.videos).items()}
        contexts = {each.id: "; ".join(filter(None, [config.context, own.get(each.id)])) for each in corpus.videos}
        return replace(
            corpus, contexts={name: text for name, text in contexts.items() if text}, language=config.language
        )

    def _to_shoot(self, videos: Sequence[Video]) -> Iterator[Task]:
        if not self.config.segments.table:
            return (Task(video.unlabelled(), self.config.segments.lengths) for video in videos)
        spans = defaultdict[str, list[tuple[float, float]]](list)
        for name, video in self._span_owners(videos).items():
            spans[video] += self._spans[name]
        return (Task.of_spans(video, spans[video.id]) for video in videos)

    def _span_owners(self, videos: Sequence[Video]) -> dict[str, str]:
        """A folder's only video has the spans of a table that names none."""
        assert self.config.segments.table
        is_alone = len(videos) == len(self._spans) == len(self._known_videos) == 1
        is_its_own = is_alone and self.config.segments.table.stem.startswith(tuple(self._spans))
        return dict.fromkeys(self._spans, videos[0].id) if is_its_own else matched(self._spans, videos)

    def _check_tables(self) -> None:
        """A table that the folder remembers may be for its earlier videos."""
        videos, known = list(self._raw_videos.listed.values()), self._known_videos
        if path := self.config.context_table:
            owners = matched(self._contexts, known)
            check_matches(path, self._contexts, owners, known, "context_table")
            tell_of_others(path, owners, videos, "get no context")
        if path := self.config.segments.table:
            owners = self._span_owners(videos)
            check_matches(path, self._spans, owners, videos, "segments.table")
            tell_of_others(path, owners, videos, "get no sentence")

    @cached_property
    def _known_videos(self) -> list[Video]:
        """This command's, and the folder's."""
        every = (*Places(self.folder.parent).videos().values(), *self._raw_videos.listed.values())
        return list({os.path.realpath(each.address): each for each in every}.values())

    @cached_property
    def _spans(self) -> dict[str, list[tuple[float, float]]]:
        return read_spans(path, self.config.reading) if (path := self.config.segments.table) else {}

    @cached_property
    def _contexts(self) -> dict[str, str]:
        return read_contexts(path, self.config.reading) if (path := self.config.context_table) else {}

    def run_all(self, executor: Executor, policy: Policy) -> None:
        if self._extraction().pending(policy.retry_failed):
            if self._raw_videos.labelled and not source_at(self.config.videos).exists():
                raise UserError(f"{self.config.videos} does not exist. Name the folder of videos with --videos.")
            self._settle_precision(executor)
        self.run_steps(executor, policy)

    def work(self, executor: Executor, policy: Policy) -> str:
        if not self._transcriber and any(video.info and video.info.has_sound for video in self._raw_videos.videos):
            log.info("Some of the videos have sound, which is left unheard. --speech writes down what is said.")
        try:
            self.run_all(executor, policy)
        finally:
            write_reasons(self.folder / FAILURES, self.failures(), "gave no features")
            write_reasons(self.folder / WARNINGS, self.warnings(), "have a warning")
        if self._raw_videos.labelled and not self.corpus.videos:
            raise UserError(f"No video gave features.\n{causes(self.failures())}")
        made_by = " and ".join(each.backbone for each in self.recipes) or "imported" * bool(
            self.config.imported_features
        )
        return f"{len(self.corpus.videos)} videos" + f", {made_by}" * bool(made_by) + self._cut

    @cached_property
    def corpus(self) -> Corpus:
        """Once it has run."""
        failed = self.failures()
        assert self._prepared
        return replace(self._prepared, videos=[video for video in self._prepared.videos if video.id not in failed])

    def warnings(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for warnings in (
            *(step.warnings() for step in self.steps()),
            self._prepared.warnings if self._prepared else {},
        ):
            found |= {name: "; ".join(filter(None, [found.get(name), why])) for name, why in warnings.items()}
        return found

    def forget(self) -> None:
        super().forget()
        self.forget_step(self._extraction())  # now, since the parts of long videos are planned from it

    def forget_damaged(self) -> bool:
        """Read every file back, and have those that are damaged made again. False if none is."""
        extraction = self._extraction()
        damaged = extraction.forget_damaged()
        self.reopen()
        return damaged

    def reopen(self) -> None:
        super().reopen()
        vars(self).pop("corpus", None)
        self._pins = Pins(self.folder, self._store)

    def _extraction(self) -> Extraction:
        videos = self._raw_videos.videos
        if any(len(video.imported_as) != len(self.config.imported_features) for video in videos):
            raise UsageError(
                f"The manifest in {self._raw_videos.folder} was made with other --features. "
                "Pass the same ones, or run from raw_videos."
            )
        return Extraction(
            self.folder, [video for video in videos if video.info], self.config.features, self._picture_recipes
        )

    def _settle_precision(self, executor: Executor) -> None:
        """Only when there is something to extract: finished features from a GPU are good on any machine."""
        if (asked := self.config.features.precision) == "float32" or not self._named_recipes:
            return
        before = self.recipes
        precision = "int8 by token" if asked == "int8" else "float16" if executor.has_gpu() else "float32"
        for recipe in self._named_recipes:
            if asked == "int8" and (self._store / recipe.key).exists():  # rows with no note of how they were made
                self._pins.note(recipe.key, computed_in="int8 by tensor")
            self._pins.note(recipe.key, computed_in=precision)
        if self.recipes != before:
            log.warning(
                "features.precision %s is %s here, unlike last time, so these are other rows.", asked, precision
            )

    @cached_property
    def _named_recipes(self) -> list[Recipe]:
        recipes, heard = self.config.features.recipes(), {"transcriber": self._transcriber}
        named = [recipe.model_copy(update=heard) if recipe.stream == SPEECH else recipe for recipe in recipes]
        only_for_cutting = self.config.segments.are_given and not self.family.reads_rows
        return [] if self.config.imported_features or only_for_cutting else named


def _revision(recipe: Recipe) -> str | None:
    return known_revision(recipe.backbone) if recipe.weights == PUBLISHED else None
