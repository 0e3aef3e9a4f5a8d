"""The table of backbones. A new family is a subclass of `Backbone` and an entry here."""

from pathlib import Path

from videoprose.common.errors import UsageError, UserError, first_line
from videoprose.extract.backbones.base import Backbone
from videoprose.extract.backbones.hub_models import ImageEncoder, XClip
from videoprose.extract.backbones.kinetics_cnns import PytorchvideoCnn, TorchvisionCnn
from videoprose.extract.backbones.timm_models import TimmModel
from videoprose.extract.settings import Recipe, Stream

FAMILIES: dict[Stream, tuple[type[Backbone], ...]] = {
    "appearance": (TimmModel, ImageEncoder),
    "motion": (XClip, PytorchvideoCnn, TorchvisionCnn),
}


def locate_weights(recipe: Recipe, local: Path | None) -> Path:
    family = _family(recipe)
    return local or family.download(recipe.backbone, f"features.{recipe.stream}_weights")


def load_backbone(recipe: Recipe, local: Path | None) -> Backbone:
    weights = locate_weights(recipe, local)
    try:
        return _family(recipe)(recipe.backbone, weights).eval()
    except Exception as error:  # four libraries, each with its own ways to refuse a file
        raise UserError(
            f"Can't load {recipe.backbone} from {weights}: {first_line(error)}\n"
            f"Check that features.{recipe.stream}_weights holds that model's weights, whole, as plain tensors."
        ) from error


def _family(recipe: Recipe) -> type[Backbone]:
    families = FAMILIES[recipe.stream]
    for family in families:
        if family.answers_to(recipe.backbone):
            return family
    choices = "; or ".join(family.names for family in families)
    raise UsageError(f"features.{recipe.stream} is {recipe.backbone!r}, which is not known. Choose {choices}.")
