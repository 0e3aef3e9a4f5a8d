"""The table of models, and the families that train and run them. Importing this loads no torch."""

from pathlib import Path

from videoprose.pipeline.families.base import Family, ModelType
from videoprose.pipeline.families.from_scratch import SFG, SGN
from videoprose.pipeline.families.vision_language import LOCAL, SERVED
from videoprose.pipeline.settings.common import CommonSettings

# By the value of the setting `model`.
MODEL_TYPES: dict[str, ModelType] = {"sfg": SFG, "sgn": SGN, "served": SERVED, "vlm": LOCAL}
UNTRAINED_DEFAULT = "vlm"  # what `pipeline caption` uses when it is given no model


def load_family(config: CommonSettings, bundle: Path | None = None) -> Family:
    """Return the family of `config.model`, for captioning with `bundle` if one is given."""
    model_type = MODEL_TYPES[config.model]
    return model_type.family(model_type, config, bundle)
