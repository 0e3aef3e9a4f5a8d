"""Which features and transcripts a command needs, with what their models' names and `auto` resolve to in its folder."""

from pathlib import Path

from videoprose.common.files import digest
from videoprose.common.hub import known_revision, portable_name
from videoprose.extract.settings import PUBLISHED, SPEECH, Recipe
from videoprose.extract.store import StreamStore
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.settings.common import CommonSettings
from videoprose.pipeline.settings.keys import ResolvedNames


class Recipes:
    def __init__(self, config: CommonSettings, folder: Path, reads_features: bool) -> None:
        """`folder` is the features stage's. A model that doesn't read features needs them only to cut videos."""
        self._config = config
        self.store = config.features.store or folder
        self._resolved = ResolvedNames(folder, self.store)
        self.transcriber = self._name_transcriber() if config.hears_speech else None
        is_needed = not config.imported_features and (reads_features or not config.segments.are_given)
        self.as_named = [
            recipe.model_copy(update={"transcriber": self.transcriber}) if recipe.stream == SPEECH else recipe
            for recipe in (config.features.recipes() if is_needed else ())
        ]

    def resolved(self) -> list[Recipe]:
        """Return the recipes, each with any revision or precision that differs from the folder's first."""
        return [
            recipe.model_copy(update=self._resolved.changes(recipe.key, revision=_revision(recipe)))
            for recipe in self.as_named
        ]

    def stores(self) -> list[StreamStore]:
        return [StreamStore(self.store.absolute(), recipe) for recipe in self.resolved()]

    def inputs(self) -> dict[str, object]:
        """Return their part of a stage's key."""
        recipes = self.resolved()
        return {recipe.stream: recipe.model_dump(exclude={"stream"}, exclude_defaults=True) for recipe in recipes}

    def record_revisions(self) -> None:
        for recipe in self.as_named:
            self._resolved.record(recipe.key, revision=_revision(recipe))
        if self.transcriber:
            self._resolved.record(self._config.speech.model, revision=known_revision(self._config.speech.model))

    def record_precision(self, has_gpu: bool) -> None:
        """Record the precision in which new features are about to be computed, so that no store mixes two."""
        asked, before = self._config.features.precision, self.resolved()
        if asked == "int8":
            precision = "int8 by token"
        else:
            precision = "float16" if has_gpu else "float32"
        for recipe in self.as_named:
            self._resolved.record(recipe.key, computed_in=precision)
        if self.resolved() != before:
            message = (
                "features.precision %s is %s here, unlike last time, so every video's features are extracted again."
            )
            log.warning(message, asked, precision)

    def _name_transcriber(self) -> str:
        """Return a digest of all that decides the transcripts."""
        speech = self._config.speech
        revision = self._resolved.changes(speech.model, revision=known_revision(speech.model))
        return digest([portable_name(speech.model), revision, speech.language])


def _revision(recipe: Recipe) -> str | None:
    return known_revision(recipe.backbone) if recipe.weights == PUBLISHED else None
