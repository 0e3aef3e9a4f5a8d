"""`train.start_from`: the trained SFG or SGN that a run carries on from, and whether it fits the run."""

import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from videoprose.common.errors import UsageError
from videoprose.common.settings import Settings
from videoprose.extract.settings import Recipe, recipe_differences
from videoprose.models.bundle import DESCRIPTION, Bundle
from videoprose.models.text.vocabulary import Vocabulary
from videoprose.pipeline.families.base import BUNDLE
from videoprose.pipeline.settings.common import CommonSettings
from videoprose.pipeline.settings.keys import ResolvedNames

if TYPE_CHECKING:
    from torch import Tensor

    from videoprose.models.caption_model import CaptionModel

VERSION = 2  # raised when the same bundle would give another start


class StartingPoint:
    def __init__(self, folder: Path, config: CommonSettings, resolved: ResolvedNames) -> None:
        self.folder, self._config, self._resolved = folder, config, resolved
        self._name = os.path.relpath(folder, config.out)

    @cached_property
    def bundle(self) -> Bundle:
        if not (self.folder / DESCRIPTION).is_file():
            raise self._misfit(f"which is not a model bundle. Name a folder that has a {DESCRIPTION}")
        return Bundle.read(self.folder)

    @property
    def checksum(self) -> str:
        return self._remembered or f"{self.bundle.weights_checksum}/{VERSION}"

    @property
    def _remembered(self) -> str | None:
        """If the bundle has gone, so that a finished run doesn't need it."""
        return None if self.folder.exists() else self._resolved.last(self._name).get("weights")

    def check(self) -> None:
        config = self._config
        if self.folder.resolve() == (config.results / "04_train" / BUNDLE).resolve():
            raise self._misfit("which this run would replace. Give this run a --name, or another --out")
        if self._remembered:
            return
        if self.bundle.model != config.model:
            raise self._misfit(f"which holds {self.bundle.model}. Add --model {self.bundle.model}")
        if self.bundle.recipes and not config.imported_features:
            trained_on = [Recipe(**recipe) for recipe in self.bundle.recipes]
            differences = recipe_differences(trained_on, config.features.recipes())
            if differences:
                raise self._misfit(f"which was trained on other features: {differences}. Use the same feature settings")
        self._resolved.record(self._name, weights=self.checksum)

    def settings(self, own: Settings) -> dict[str, Any]:
        """Return the bundle's settings, except for those that the user has changed."""
        return self.bundle.settings | own.model_dump(exclude_defaults=True)

    def grown(self, vocabulary: Vocabulary) -> Vocabulary:
        known = {word.lower() for word in self.bundle.vocabulary}
        return Vocabulary([*self.bundle.vocabulary, *(word for word in vocabulary.words if word.lower() not in known)])

    def load(self, settings: dict[str, Any]) -> "CaptionModel":
        from videoprose.models.registry import build_model

        bundle = self.bundle
        earlier = build_model(bundle.model, settings, bundle.stream_widths, len(Vocabulary(bundle.vocabulary)))
        try:
            earlier.load_state_dict(bundle.load_weights(self.folder))
        except RuntimeError as error:
            changed = ", ".join(key for key, value in settings.items() if bundle.settings.get(key) != value)
            raise self._misfit(
                f"whose weights don't fit the changed {changed}. Keep the sizes that it was trained with"
            ) from error
        return earlier

    def pass_on(self, model: "CaptionModel", settings: dict[str, Any]) -> "Tensor":
        """Copy the bundle's weights into `model`, which was built from `settings`. Return the IDF of the bundle's
        words.
        """
        from videoprose.models.training.inheritance import inherit

        then, now = self.bundle.stream_widths, model.normalise.stream_widths
        if then != now:
            raise self._misfit(
                f"which was trained on features of widths {then}, and these have {now}. Give the same kind"
            )
        earlier = self.load(settings)
        inherit(model, earlier.to(model.device))
        return earlier.rarity.cpu()

    def _misfit(self, why: str) -> UsageError:
        return UsageError(f"train.start_from is {self.folder}, {why}.")
