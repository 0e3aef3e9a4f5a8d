"""The table of model families. Nothing outside a family asks which it has. Importing this loads no torch."""

from collections.abc import Mapping
from typing import Any

from videoprose.pipeline.families.base import Family
from videoprose.pipeline.families.from_scratch import SFG, SGN, FromScratch
from videoprose.pipeline.families.served import Served
from videoprose.pipeline.families.vlm import VisionLanguage

FAMILIES: dict[str, type[Family]] = {"sfg": SFG, "sgn": SGN, "served": Served, "vlm": VisionLanguage}
UNTRAINED_DEFAULT = "vlm"  # what `pipeline caption` uses when it is given no model


def family_named(name: str) -> type[Family]:
    """A captioner that a program has only added to `models.registry.MODELS` is trained as SFG and SGN are."""
    return FAMILIES.get(name) or type(name, (FromScratch,), {"group": name})


def settings_for_model(name: str, chosen: Mapping[str, Any]) -> dict[str, Any] | None:
    """If `--model NAME` means a model that has no bundle. The first family to claim it has it."""
    claims = ((row, family.claim(name, chosen)) for row, family in FAMILIES.items())
    return next(({**claimed, "model": row} for row, claimed in claims if claimed is not None), None)
