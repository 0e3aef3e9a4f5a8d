"""`train.start_from`: the trained SFG or SGN that a run carries on from, and whether it fits the run."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from videoprose.common.errors import UsageError
from videoprose.common.settings import Settings
from videoprose.extract.settings import Recipe, recipe_differences
from videoprose.models.bundle import Bundle
from videoprose.models.text.vocabulary import Vocabulary
from videoprose.pipeline.common_settings import CommonSettings
from videoprose.pipeline.families.base import BUNDLE

if TYPE_CHECKING:
    from videoprose.models.caption_model import CaptionModel


class StartingPoint:
    def __init__(self, folder: Path) -> None:
        self.folder, self.bundle = folder, Bundle.read(folder)

    def check(self, config: CommonSettings) -> None:
        if self.folder.resolve() == (config.out / "04_train" / BUNDLE).resolve():
            raise self._misfit("which this run would replace. Copy it elsewhere first, or give another --out")
        if self.bundle.model != config.model:
            raise self._misfit(f"which holds {self.bundle.model}. Add --model {self.bundle.model}")
        if self.bundle.recipes and not config.imported_features:
            trained_on = [Recipe(**recipe) for recipe in self.bundle.recipes]
            if differences := recipe_differences(trained_on, config.features.recipes()):
                raise self._misfit(f"which read other features: {differences}. Set them as they were")
        self.bundle.load_weights(self.folder)

    def settings(self, own: Settings) -> dict[str, Any]:
        """The bundle's, except for those that the user has changed."""
        return self.bundle.settings | own.model_dump(exclude_defaults=True)

    def grown(self, vocabulary: Vocabulary) -> Vocabulary:
        known = {word.lower() for word in self.bundle.vocabulary}
        return Vocabulary([*self.bundle.vocabulary, *(word for word in vocabulary.words if word.lower() not in known)])

    def pass_on(self, model: "CaptionModel", settings: dict[str, Any]) -> None:
        """`model` was built from `settings`, with the grown vocabulary."""
        from videoprose.models.registry import build_model
        from videoprose.models.training.inheritance import inherit

        then, now = self.bundle.stream_widths, model.normalise.stream_widths
        if then != now:
            raise self._misfit(f"which read features of widths {then}, and these have {now}. Give the same kind")
        earlier = build_model(self.bundle.model, settings, then, len(Vocabulary(self.bundle.vocabulary)))
        try:
            earlier.load_state_dict(self.bundle.load_weights(self.folder))
        except RuntimeError as error:
            changed = ", ".join(key for key, value in settings.items() if self.bundle.settings.get(key) != value)
            raise self._misfit(f"whose weights don't fit the changed {changed}. Leave its sizes alone") from error
        inherit(model, earlier.to(model.device))

    def _misfit(self, why: str) -> UsageError:
        return UsageError(f"train.start_from is {self.folder}, {why}.")
