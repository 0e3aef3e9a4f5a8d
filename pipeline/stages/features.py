"""Stage 2: each stream's rows for every video, and whatever else the family prepares from them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from videoprose.common.errors import UsageError, UserError
from videoprose.common.files import digest
from videoprose.common.hub import known_revision, portable_name
from videoprose.extract.settings import PUBLISHED, SPEECH, Recipe
from videoprose.extract.store import StreamStore
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.stage import FAILURES, WARNINGS, Stage, write_reasons
from videoprose.pipeline.engine.step import Policy, Step, causes
from videoprose.pipeline.families.base import Corpus
from videoprose.pipeline.inputs.feature_reader import FeatureReader
from videoprose.pipeline.inputs.sources import source_at
from videoprose.pipeline.settings.keys import Pins
from videoprose.pipeline.stages.extraction import Extraction, Parts, fetch_backbones
from videoprose.pipeline.stages.first_pass import FirstPass
from videoprose.pipeline.stages.raw_videos import RawVideos
from videoprose.pipeline.stages.transcription import SpeechEmbedding, Transcription, check_transcriber


class Features(Stage):
    """Imported features were checked with the manifest, and are read where they lie, so they need no extraction."""

    name = "features"

    def __init__(self, folder: Path, raw_videos: RawVideos, prepares: bool = True) -> None:
        """Without `prepares` it leaves out the family's steps."""
        super().__init__(folder, raw_videos)
        self._prepares = prepares
        self._prepared: Corpus | None = None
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
        return {**self.recipe_inputs(), **self.family.feature_inputs(), **speech, "the videos": digest(videos)}

    def outputs(self) -> list[str]:
        return [FAILURES, WARNINGS]

    def check(self) -> None:
        if self._transcriber and self.config.imported_features:
            raise UsageError("Speech is heard in videos, so it needs --videos in place of --features.")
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
        to_cut = self.family.to_cut(list(extraction.items.values())) if self._prepares else []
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
        self._prepared = (yield from self.family.prepare(corpus)) if self._prepares else corpus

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
        made_by = " and ".join(recipe.backbone for recipe in self.recipes) or "imported"
        return f"{len(self.corpus.videos)} videos, {made_by}"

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
        if (asked := self.config.features.precision) == "float32":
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
        return [] if self.config.imported_features else named


def _revision(recipe: Recipe) -> str | None:
    return known_revision(recipe.backbone) if recipe.weights == PUBLISHED else None
