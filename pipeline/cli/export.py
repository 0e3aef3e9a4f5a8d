"""`pipeline export`: a fine-tuned bundle as one folder that plain transformers loads."""

from pathlib import Path

from videoprose.common.errors import UsageError
from videoprose.pipeline.config import Layer
from videoprose.pipeline.families import family_named
from videoprose.pipeline.model_choice import choose_model


def export_bundle(model: Path, out: Path, settings: Layer) -> str:
    """Returns how to use it."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UsageError(f"{out} already exists. Name a new folder with --out.")
    bundle, config = choose_model(str(model), settings)
    if bundle is None:
        raise UsageError(f"{model} is no bundle. `pipeline run --model vlm` leaves one in artifacts/04_train/model.")
    return family_named(config.model)(config).export(bundle, out)
