"""The table of backbones. A new family is a subclass of `Backbone` and an entry here."""

from pathlib import Path

from videoprose.common.errors import UsageError, UserError, first_line
from videoprose.extract.backbones.base import Backbone
from videoprose.extract.backbones.hub_models import ImageEncoder, XClip
from videoprose.extract.backbones.kinetics_cnns import PytorchvideoCnn, TorchvisionCnn
from videoprose.extract.backbones.timm_models import TimmModel

FAMILIES: dict[str, tuple[type[Backbone], ...]] = {
    "appearance": (TimmModel, ImageEncoder),
    "motion": (XClip, PytorchvideoCnn, TorchvisionCnn),
}


def locate_weights(stream: str, name: str, local: Path | None) -> Path:
    family = _family(stream, name)
    return local or family.download(name, f"features.{stream}_weights")


def load_backbone(stream: str, name: str, local: Path | None) -> Backbone:
    weights = locate_weights(stream, name, local)
    try:
        return _family(stream, name)(name, weights).eval()
    except Exception as error:  # four libraries, each with its own ways to refuse a file
        raise UserError(
            f"Can't load {name} from {weights}: {first_line(error)}\nCheck that features.{stream}_weights is a "
            "complete checkpoint of that model, and holds only tensors."
        ) from error


def _family(stream: str, name: str) -> type[Backbone]:
    families = FAMILIES.get(stream) or (*FAMILIES["motion"], *FAMILIES["appearance"])  # a further stream takes any
    for family in families:
        if family.answers_to(name):
            return family
    choices = "; or ".join(family.names for family in families)
    raise UsageError(f"features.{stream} is {name!r}, which is not known. Choose {choices}.")
