"""What `caption --model` names, and the settings that follow from it. A wrong one is refused before any work."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from videoprose.common.errors import UsageError, UserError
from videoprose.extract.settings import PUBLISHED, STREAMS, Recipe, recipe_differences
from videoprose.models.bundle import DESCRIPTION, Bundle, damaged_description, read_decoding
from videoprose.pipeline.config import Layer, build_config, checked_layer
from videoprose.pipeline.families import FAMILIES, UNTRAINED_DEFAULT, family_named, settings_for_model
from videoprose.pipeline.settings import Config, flatten, nest

UNTRAINED = [name for name, family in FAMILIES.items() if not family.needs_bundle]


def choose_model(model: str | None, settings: Mapping[str, Any]) -> tuple[Path | None, Config]:
    """The bundle, unless the model needs none."""
    chosen = checked_layer(flatten(settings), "settings")
    bundle, config = _choose(model, chosen)
    family_named(config.model)(config).check_model(bundle)  # damage should show now, not after hours of extraction
    return bundle, config


def _choose(model: str | None, chosen: Layer) -> tuple[Path | None, Config]:
    if model is None:  # a project's settings file may name a family that needs a bundle
        model = chosen["model"] if chosen.get("model") in UNTRAINED else UNTRAINED_DEFAULT
        return None, build_config(chosen, {"model": model})
    if model in UNTRAINED and not Path(model).exists():
        return None, build_config(chosen, {"model": model})
    if not Path(model, DESCRIPTION).exists() and (claimed := settings_for_model(model, chosen)):
        return None, build_config(chosen, checked_layer(claimed, "--model"))
    return Path(model), _for_bundle(Path(model), chosen)


def _for_bundle(folder: Path, chosen: Layer) -> Config:
    bundle = Bundle.read(folder)
    if not bundle.recipes:
        raise UserError(
            f"{folder} was trained on imported features, so it can't caption raw video. Caption new features with "
            "`pipeline run`, as its test split, or train a model from videos."
        )
    try:
        trained_on = [Recipe(**recipe) for recipe in bundle.recipes]
        as_trained = _as_trained(bundle, trained_on) | flatten(read_decoding(folder), "captions.")
        Config.model_validate(nest(as_trained))
    except ValidationError as error:
        raise damaged_description(folder, error) from error
    config = build_config(as_trained, chosen, {"model": bundle.model})
    for recipe in trained_on:
        path = config.features.weights_of(recipe.stream)
        if recipe.weights != PUBLISHED and not (path and path.exists()):
            raise UsageError(
                f"{folder} was trained with {recipe.backbone} from {bundle.backbone_weights.get(recipe.stream)}. "
                f"Say where those weights are now: --set features.{recipe.stream}_weights=PATH."
            )
    if differences := recipe_differences(trained_on, config.features.recipes()):
        raise UsageError(
            f"{folder} was trained on features of another recipe: {differences}. "
            "Leave the features settings out, and the bundle's own are used."
        )
    return config


def _as_trained(bundle: Bundle, recipes: list[Recipe]) -> Layer:
    shared = recipes[0].model_dump(include={"rate", "count", "decode_size", "precision"}, exclude_none=True)
    backbones = dict.fromkeys(STREAMS) | {recipe.stream: recipe.backbone for recipe in recipes}
    weights = {f"{stream}_weights": Path(path) for stream, path in bundle.backbone_weights.items()}
    own = {family_named(bundle.model).group: bundle.settings}
    return flatten({"model": bundle.model, "features": {**shared, **backbones, **weights}, **own})
