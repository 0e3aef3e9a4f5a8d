"""The table of model families. Nothing outside a family asks which it has. Importing this loads no torch."""

from videoprose.pipeline.families.base import Family
from videoprose.pipeline.families.scratch import SFG, SGN, FromScratch
from videoprose.pipeline.families.vlm import VisionLanguage

FAMILIES: dict[str, type[Family]] = {"sfg": SFG, "sgn": SGN, "vlm": VisionLanguage}
UNTRAINED_DEFAULT = "vlm"  # what `pipeline caption` uses when it is given no model


def family_named(name: str) -> type[Family]:
    """A captioner that a program has only added to `models.registry.MODELS` is trained as SFG and SGN are."""
    return FAMILIES.get(name) or type(name, (FromScratch,), {"group": name})
