"""The model that `caption` is to use and its settings, from the command and from what the folder remembers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from videoprose.common.devices import choose_device
from videoprose.common.errors import UsageError, UserError
from videoprose.common.settings import flatten, nest
from videoprose.extract.imported import ImportedStream
from videoprose.extract.settings import PUBLISHED, STREAMS, Recipe, recipe_differences
from videoprose.models.bundle import DECODING, DESCRIPTION, WEIGHTS, Bundle, damaged_description, read_decoding
from videoprose.models.migrations import EARLIER_PRETRAINED_DEFAULTS
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.families import MODEL_TYPES, UNTRAINED_DEFAULT, load_family
from videoprose.pipeline.families.base import BUNDLE
from videoprose.pipeline.families.vision_language import settings_for_model
from videoprose.pipeline.inputs.feature_reader import FeatureReader
from videoprose.pipeline.inputs.imported_names import names_in_each
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.outputs.caption_folder import WORK_FOLDER
from videoprose.pipeline.settings.default_model import default_model
from videoprose.pipeline.settings.last_run import LastRun, lasting
from videoprose.pipeline.settings.layers import Layer, build_config, checked_layer
from videoprose.pipeline.settings.remembered import announce, recall
from videoprose.pipeline.settings.tree import Config
from videoprose.pipeline.settings.unused import ONLY_FOR_RUN, check_use, matching

UNTRAINED = [name for name, each in MODEL_TYPES.items() if not each.needs_bundle]


@dataclass(frozen=True)
class TrainedModel:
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


@dataclass(frozen=True)
class ModelChoice:
    config: Config
    trained: TrainedModel | None
    to_remember: LastRun

    @property
    def bundle(self) -> Path | None:
        return self.trained.folder if self.trained else None

    def check(self) -> None:
        """Load what can be loaded quickly, so that damage shows now and not after hours of extraction."""
        backend = load_family(self.config, self.bundle).backend
        if backend:
            backend.check_model()
        elif self.trained and MODEL_TYPES[self.config.model].needs_triplets:
            self.trained.bundle.load_model(self.trained.folder, choose_device("cpu"))

    def check_inputs(self, imported: Sequence[Path]) -> None:
        """Refuse videos, or the `imported` features, if the model would misread them."""
        if imported:
            from videoprose.pipeline.families.imported_streams import check_streams

            if self.bundle is None or load_family(self.config).backend:
                raise UsageError(
                    "--features needs a trained SFG or SGN model, since other models look at frames. Name it with "
                    "--model."
                )
            names = names_in_each([ImportedStream(source) for source in imported])
            videos = [Video(video, imported_as=each) for video, each in names.items()]
            check_streams(self.bundle, FeatureReader(imported=imported), videos)
        elif self.trained and not self.trained.bundle.recipes:
            raise UserError(
                f"{self.bundle} was trained on imported features, so it can't caption raw video. "
                "Give it features of the same kind with --features, or train a model from videos."
            )


def files_of(bundle: Path) -> dict[str, bytes]:
    return {
        name: (bundle / name).read_bytes() for name in (DESCRIPTION, WEIGHTS, DECODING) if (bundle / name).is_file()
    }


def read_model(model: str | None, chosen: Layer) -> TrainedModel | Layer:
    """Return what `--model` names: a bundle, or the settings that select a model which needs none, if any is named."""
    if model is None:  # a project's settings file may name a model that needs a bundle
        return {"model": chosen["model"]} if chosen.get("model") in UNTRAINED else {}
    if model in UNTRAINED and not Path(model).exists():
        return {"model": model}
    settings = None if Path(model, DESCRIPTION).exists() else settings_for_model(model, chosen)
    return checked_layer(settings, "--model") if settings else TrainedModel.read(Path(model))


def choose_for_folder(
    model: TrainedModel | Layer,
    flags: Layer,
    file: Path | None,
    out: Path | None,
    reset: bool,
    executor: Executor,
    is_dry_run: bool = False,
) -> ModelChoice:
    """Return the model and the settings of a `caption` command, with whatever its folder `out` remembers."""
    work = None if out is None or reset else out / WORK_FOLDER
    last = LastRun.read(work) if work else LastRun()
    earlier = _bundle_copy(work) if work else None
    if isinstance(model, TrainedModel):
        trained, naming = model, {"model": model.bundle.model}
    elif model:
        trained, naming = None, model
    else:
        trained, naming = earlier, {"model": last.settings.get("model", UNTRAINED_DEFAULT)}

    is_new_bundle = _checksum(trained) != _checksum(earlier)
    is_new_model = is_new_bundle or naming["model"] != last.settings.get("model")
    recalled, file, in_file = recall(last, work or Path(), flags | naming, file, is_new_model=is_new_model)
    if is_new_bundle:  # which brings its own
        of_models = matching(recalled, [f"{each.group}.*" for each in MODEL_TYPES.values()])
        recalled = {key: value for key, value in recalled.items() if key not in of_models}
    chosen = recalled | flags | naming
    questions = (in_file | flags).get("questions")
    if questions:  # they join the folder's, or one more question would take the others' answers out of the files
        chosen["questions"] = list(dict.fromkeys([*last.settings.get("questions", ()), *questions]))

    config = _for_bundle(trained, in_file | chosen) if trained else build_config(in_file, chosen)
    if last.endpoint and not config.endpoint:
        _refuse_if_served(config, last, naming)
    if not trained and MODEL_TYPES[config.model].needs_bundle:
        raise UsageError(
            f"This folder was captioned by {config.model}. Name that trained model's folder with --model, or pass "
            "--reset."
        )
    check_use(config, flags, in_file, trains=False)
    if not trained:
        chosen |= default_model(config, last, executor, trains=False, is_dry_run=is_dry_run)
        config = build_config(in_file, chosen)
    if out is not None:
        kept_model = naming if not model and last.settings else {}
        announce(config, last, recalled | kept_model, {*chosen, *in_file}, out, trains=False)
    return ModelChoice(config, trained, LastRun(_of_caption(chosen), config.endpoint, file, _of_caption(in_file)))


def as_last_used(out: Path) -> ModelChoice:
    """Return the model and the settings of the last `caption` command in a folder."""
    last, trained = LastRun.read(out / WORK_FOLDER), _bundle_copy(out / WORK_FOLDER)
    settings = (
        {"model": UNTRAINED_DEFAULT} | last.in_file | last.settings | {"out": out, "served.endpoint": last.endpoint}
    )
    return ModelChoice(_for_bundle(trained, settings) if trained else build_config(settings), trained, last)


def for_bundle(trained: TrainedModel, flags: Layer) -> ModelChoice:
    return ModelChoice(_for_bundle(trained, flags), trained, LastRun())


def _bundle_copy(work: Path) -> TrainedModel | None:
    """Return the bundle that a folder was last captioned with, of which it keeps a copy."""
    return TrainedModel.read(work / BUNDLE) if (work / BUNDLE / DESCRIPTION).is_file() else None


def _of_caption(settings: Layer) -> Layer:
    of_run = matching(settings, ONLY_FOR_RUN)
    return {key: value for key, value in lasting(settings).items() if key not in of_run}


def _checksum(trained: TrainedModel | None) -> str | None:
    return trained.bundle.weights_checksum if trained else None


def _refuse_if_served(config: Config, last: LastRun, naming: Layer) -> None:
    """Refuse to take a served model's name for a hub's, which would download it and replace every caption."""
    if config.model == "served" or naming.get("pretrained.model", "") == last.settings.get("served.model"):
        raise last.server_not_named()


def _for_bundle(trained: TrainedModel, chosen: Layer) -> Config:
    folder, bundle = trained.folder, trained.bundle
    config, trained_on = build_config(trained.settings, chosen), [Recipe(**recipe) for recipe in bundle.recipes]
    for recipe in trained_on:
        path = config.features.weights_of(recipe.stream)
        if recipe.weights != PUBLISHED and not (path and path.exists()):
            raise UsageError(
                f"{folder} was trained with {recipe.backbone} from {bundle.backbone_weights.get(recipe.stream)}. Give "
                f"those weights' location with --set features.{recipe.stream}_weights=PATH."
            )
    differences = trained_on and recipe_differences(trained_on, config.features.recipes())
    if differences:
        raise UsageError(
            f"{folder} was trained with other feature settings: {differences}. Remove your features.* settings, and "
            "the model's own are used."
        )
    return config


def _as_trained(bundle: Bundle) -> Layer:
    own: dict[str, object] = {"model": bundle.model}
    if bundle.model in MODEL_TYPES:  # otherwise validation names the fault
        own[MODEL_TYPES[bundle.model].group] = bundle.settings
    if bundle.model == "vlm":
        own["pretrained"] = EARLIER_PRETRAINED_DEFAULTS | bundle.settings
    recipes = [Recipe(**recipe) for recipe in bundle.recipes]
    if not recipes:
        return flatten(own)
    shared = recipes[0].model_dump(include={"rate", "count", "decode_size", "precision"}, exclude_none=True)
    backbones = dict.fromkeys(STREAMS) | {recipe.stream: recipe.backbone for recipe in recipes}
    weights = {f"{stream}_weights": Path(path) for stream, path in bundle.backbone_weights.items()}
    return flatten({"features": {**shared, **backbones, **weights}, **own})
