"""The model that `caption` is to use and its settings, from the command and from what the folder remembers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import ValidationError

from videoprose.common.errors import UsageError, UserError
from videoprose.common.settings import flatten, nest
from videoprose.extract.imported import ImportedStream
from videoprose.extract.settings import PUBLISHED, STREAMS, Recipe, recipe_differences
from videoprose.models.bundle import DECODING, DESCRIPTION, WEIGHTS, Bundle, damaged_description, read_decoding
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.families import FAMILIES, UNTRAINED_DEFAULT, family_named, settings_for_model
from videoprose.pipeline.inputs.feature_reader import FeatureReader
from videoprose.pipeline.inputs.imported_names import names_in_each
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.settings.last_run import LastRun, lasting
from videoprose.pipeline.settings.layers import Layer, build_config, checked_layer
from videoprose.pipeline.settings.tree import Config

UNTRAINED = [name for name, family in FAMILIES.items() if not family.needs_bundle]


@dataclass(frozen=True)
class Trained:
    """A bundle as it was when it was read, so that retraining it changes nothing here."""

    folder: Path
    bundle: Bundle
    settings: Layer  # that it was trained and scored with
    files: Mapping[str, bytes]

    @classmethod
    def read(cls, folder: Path) -> Self:
        files, bundle = files_of(folder), Bundle.read(folder)
        try:
            settings = _as_trained(bundle) | flatten(read_decoding(folder), "captions.")
            Config.model_validate(nest(settings))
        except ValidationError as error:
            raise damaged_description(folder, error) from error
        if files != files_of(folder):
            raise UserError(f"{folder} was replaced while it was being read. Run again.")
        return cls(folder, bundle, lasting(settings), files)  # a bundle from elsewhere may name no server


class Choice(NamedTuple):
    config: Config
    trained: Trained | None
    settings: Layer  # for the folder to remember
    recalled: Layer  # those of them that this command did not name

    @property
    def bundle(self) -> Path | None:
        return self.trained.folder if self.trained else None

    def check(self) -> None:
        """Damage should show now, and not after hours of extraction."""
        family_named(self.config.model)(self.config).check_model(self.bundle)

    def check_inputs(self, imported: Sequence[Path]) -> None:
        """Of videos, unless features are `imported`."""
        if imported:
            names = names_in_each([ImportedStream(source) for source in imported])
            videos = [Video(video, imported_as=each) for video, each in names.items()]
            family = family_named(self.config.model)(self.config)
            family.check_features(self.bundle, FeatureReader(imported=imported), videos)
        elif self.trained and not self.trained.bundle.recipes:
            raise UserError(
                f"{self.bundle} was trained on imported features, so it can't caption raw video. "
                "Give it features of the same kind with --features, or train a model from videos."
            )


def files_of(bundle: Path) -> dict[str, bytes]:
    return {
        name: (bundle / name).read_bytes() for name in (DESCRIPTION, WEIGHTS, DECODING) if (bundle / name).is_file()
    }


def read_model(model: str | None, chosen: Layer) -> Trained | Layer:
    """What `--model` names: a bundle, or the settings that select a model which needs none, if any is named."""
    if model is None:  # a project's settings file may name a family that needs a bundle
        return {"model": chosen["model"]} if chosen.get("model") in UNTRAINED else {}
    if model in UNTRAINED and not Path(model).exists():
        return {"model": model}
    if not Path(model, DESCRIPTION).exists() and (claimed := settings_for_model(model, chosen)):
        return checked_layer(claimed, "--model")
    return Trained.read(Path(model))


def choose(model: Trained | Layer, chosen: Layer, last: LastRun | None = None, copy: Path | None = None) -> Choice:
    """`last` is of the folder, and `copy` is where that keeps the bundle which it used, if any."""
    remembered = last.settings if last else {}
    earlier = Trained.read(copy) if copy and (copy / DESCRIPTION).is_file() else None
    if isinstance(model, Trained):
        trained, naming = model, {"model": model.bundle.model}
    elif model:
        trained, naming = None, model
    else:
        trained, naming = earlier, {"model": remembered.get("model", UNTRAINED_DEFAULT)}
    if _checksum(trained) != _checksum(earlier):
        groups = ("features.", "captions.", *(f"{each.group}." for each in FAMILIES.values()))
        remembered = {key: value for key, value in remembered.items() if not key.startswith(groups)}
    elif (chosen | naming).get("pretrained.model", name := remembered.get("pretrained.model")) != name:
        remembered = {key: value for key, value in remembered.items() if key != "pretrained.revision"}
    settings = remembered | chosen | naming
    if chosen.get("questions"):  # or one more question would take the others' answers out of the files
        settings["questions"] = list(dict.fromkeys([*remembered.get("questions", ()), *chosen["questions"]]))
    config = _for_bundle(trained, settings) if trained else build_config(settings)
    if last and last.endpoint and not config.endpoint:
        _refuse_if_served(config, last, naming)
    if not trained and family_named(config.model).needs_bundle:
        raise UsageError(f"This folder was captioned by {config.model}. Name its bundle with --model, or pass --reset.")
    if not trained and (suited := first_choice(config, last or LastRun(), trains=False)):
        config = build_config(settings := settings | suited)
    named = chosen.keys() | (naming.keys() if model else set())
    return Choice(config, trained, lasting(settings), {key: remembered[key] for key in remembered if key not in named})


def first_choice(config: Config, last: LastRun, trains: bool) -> Layer:
    """Nothing for a folder that has used this family: it keeps the model that began it."""
    if (last.in_file | last.settings).get("model") == config.model:
        return {}
    with Executor(config) as executor:
        return family_named(config.model)(config).first_choice(executor.hardware, trains)


def _checksum(trained: Trained | None) -> str | None:
    return trained.bundle.weights_checksum if trained else None


def _refuse_if_served(config: Config, last: LastRun, naming: Layer) -> None:
    """A server's name for a model may be a hub's name too, which would be downloaded and replace every caption."""
    if config.model == "served" or naming.get("pretrained.model", "") == last.settings.get("served.model"):
        raise last.server_not_named()


def _for_bundle(trained: Trained, chosen: Layer) -> Config:
    folder, bundle = trained.folder, trained.bundle
    config, trained_on = build_config(trained.settings, chosen), [Recipe(**recipe) for recipe in bundle.recipes]
    for recipe in trained_on:
        path = config.features.weights_of(recipe.stream)
        if recipe.weights != PUBLISHED and not (path and path.exists()):
            raise UsageError(
                f"{folder} was trained with {recipe.backbone} from {bundle.backbone_weights.get(recipe.stream)}. "
                f"Say where those weights are now: --set features.{recipe.stream}_weights=PATH."
            )
    if trained_on and (differences := recipe_differences(trained_on, config.features.recipes())):
        raise UsageError(
            f"{folder} was trained on features of another recipe: {differences}. "
            "Leave the features settings out, and the bundle's own are used."
        )
    return config


def _as_trained(bundle: Bundle) -> Layer:
    own = {"model": bundle.model, family_named(bundle.model).group: bundle.settings}
    if not (recipes := [Recipe(**recipe) for recipe in bundle.recipes]):
        return flatten(own)
    shared = recipes[0].model_dump(include={"rate", "count", "decode_size", "precision"}, exclude_none=True)
    backbones = dict.fromkeys(STREAMS) | {recipe.stream: recipe.backbone for recipe in recipes}
    weights = {f"{stream}_weights": Path(path) for stream, path in bundle.backbone_weights.items()}
    return flatten({"features": {**shared, **backbones, **weights}, **own})
