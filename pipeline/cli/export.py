"""`pipeline export`: a fine-tuned bundle as one folder that plain transformers loads."""

from pathlib import Path

from videoprose.common.errors import UsageError
from videoprose.pipeline.families import family_named
from videoprose.pipeline.settings.layers import Layer
from videoprose.pipeline.settings.model_choice import Trained, choose, read_model


def export_bundle(model: Path, out: Path, settings: Layer) -> str:
    """Returns how to use it."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UsageError(f"{out} already exists. Name a new folder with --out.")
    if not isinstance(trained := read_model(str(model), settings), Trained):
        raise UsageError(f"{model} is no bundle. `pipeline run --model vlm` leaves one in artifacts/04_train/model.")
    (choice := choose(trained, settings)).check()
    return family_named(choice.config.model)(choice.config).export(model, out)
