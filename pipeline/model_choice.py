"""What `caption --model` names, and the settings that follow from it. A wrong one is refused before any work."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from videoprose.common.devices import choose_device
from videoprose.common.errors import UsageError, UserError
from videoprose.common.hub import folder_of
from videoprose.extract.settings import PUBLISHED, STREAMS, Recipe
from videoprose.models.bundle import DESCRIPTION, Bundle, read_decoding
from videoprose.pipeline.config import Layer, build_config, checked_layer
from videoprose.pipeline.settings import Config, flatten

# Appearance alone finds the events nearly as well as both streams, for a third of the cost.
FOR_CUTTING: Layer = {"features.motion": None}


def choose_model(model: str | None, settings: Mapping[str, Any]) -> tuple[Path | None, Config]:
    """The bundle, or None where `config.pretrained` is to be used."""
    chosen = checked_layer(flatten(settings), "settings")
    if model is None:
        return None, _for_pretrained(chosen)
    path = Path(model)
    # "artifacts/model" has the form of a hub name too, but beside a folder artifacts it is a mistyped path.
    on_hub = re.fullmatch(r"\w[\w.-]*/[\w.-]+", model) and not path.parent.exists()
    if on_hub or ((path / "config.json").is_file() and not (path / DESCRIPTION).exists()):
        return None, _for_pretrained(chosen | checked_layer({"pretrained.model": model}, "--model"))
    return path, _for_bundle(path, chosen)


def _for_pretrained(chosen: Layer) -> Config:
    from videoprose.models.pretrained.narrator import check_model

    config = build_config(FOR_CUTTING, chosen)
    check_model(folder_of(config.pretrained.model, "pretrained.model"), config.pretrained)
    return config


def _for_bundle(folder: Path, chosen: Layer) -> Config:
    bundle = Bundle.read(folder)
    if not bundle.recipes:
        raise UserError(
            f"{folder} was trained on imported features, so it can't caption raw video. Caption new features with "
            "`pipeline run`, as its test split, or train a model from videos."
        )
    trained_on = [Recipe(**recipe) for recipe in bundle.recipes]
    config = build_config(_as_trained(bundle, trained_on), flatten(read_decoding(folder), "captions."), chosen)
    for recipe in trained_on:
        path = config.features.weights_of(recipe.stream)
        if recipe.weights != PUBLISHED and not (path and path.exists()):
            raise UsageError(
                f"{folder} was trained with {recipe.backbone} from {bundle.backbone_weights[recipe.stream]}. "
                f"Say where those weights are now: --set features.{recipe.stream}_weights=PATH."
            )
    _refuse_other_recipes(folder, trained_on, config.features.recipes())
    bundle.load_model(folder, choose_device("cpu"))  # damage should show now, not after hours of extraction
    return config


def _as_trained(bundle: Bundle, recipes: list[Recipe]) -> Layer:
    shared = recipes[0].model_dump(include={"rate", "count", "decode_size", "precision"}, exclude_none=True)
    backbones = dict.fromkeys(STREAMS) | {recipe.stream: recipe.backbone for recipe in recipes}
    weights = {f"{stream}_weights": Path(path) for stream, path in bundle.backbone_weights.items()}
    return flatten({"model": bundle.model, "features": {**shared, **backbones, **weights}})


def _refuse_other_recipes(bundle: Path, trained_on: list[Recipe], chosen: list[Recipe]) -> None:
    then, now = (
        flatten({recipe.stream: recipe.model_dump() for recipe in recipes}) for recipes in (trained_on, chosen)
    )
    # Published weights may be supplied from a folder, on a machine that can't download them. Precision only rounds.
    differences = [
        f"{key} is {now.get(key)}, not {then.get(key)}"
        for key in {**then, **now}
        if now.get(key) != then.get(key) and then.get(key) != PUBLISHED and not key.endswith(".precision")
    ]
    if differences:
        raise UsageError(
            f"{bundle} was trained on features of another recipe: {'; '.join(differences[:3])}. "
            "Leave the features settings out, and the bundle's own are used."
        )
