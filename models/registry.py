"""The table of captioners. A new one needs its class, its settings and a line here."""

from collections.abc import Callable, Sequence
from typing import Any

from videoprose.common.settings import Settings
from videoprose.models.caption_model import CaptionModel
from videoprose.models.settings import SFGSettings, SGNSettings
from videoprose.models.sfg.model import SFG
from videoprose.models.sgn.model import SGN

MODELS: dict[str, tuple[type[Settings], Callable[[Any, Sequence[int], int], CaptionModel]]] = {
    "sfg": (SFGSettings, SFG),
    "sgn": (SGNSettings, SGN),
}


def build_model(
    name: str, settings: dict[str, Any], stream_widths: Sequence[int], vocabulary_size: int
) -> CaptionModel:
    """Build an untrained captioner by its name."""
    settings_type, model_type = MODELS[name]
    return model_type(settings_type.model_validate(settings), stream_widths, vocabulary_size)
