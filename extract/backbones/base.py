"""What the extractor needs of a backbone, and what the families share."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from videoprose.common.errors import UserError, first_line
from videoprose.common.int8 import quantise
from videoprose.extract.sampling import CentredClip, SampledFrames


class Backbone(nn.Module, ABC):
    """A pretrained network with its own preprocessing. `forward` turns prepared windows into feature vectors."""

    names: ClassVar[str]  # which names it answers to, for messages
    window: SampledFrames | CentredClip = SampledFrames(1)

    def __init__(self, name: str, weights: Path) -> None:
        super().__init__()

    @staticmethod
    @abstractmethod
    def answers_to(name: str) -> bool: ...

    @staticmethod
    @abstractmethod
    def download(name: str, setting: str) -> Path:
        """Return the published weights, downloading them if need be. `setting` can supply them instead."""

    @abstractmethod
    def prepare(self, windows: Tensor) -> Tensor:
        """Resize, crop and normalise bytes [windows, frames, 3, height, width]."""

    def quantise(self) -> None:
        """Give its linear layers 8-bit weights, for a CPU. Convolutions stay as they are."""
        quantise(self)


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Someone else's checkpoint, read without running any code in it."""
    if path.suffix == ".safetensors":
        return load_file(path)
    checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    return dict(checkpoint.get("model_state", checkpoint.get("state_dict", checkpoint)))


def download_checkpoint(url: str, setting: str) -> Path:
    path = Path(torch.hub.get_dir()) / "checkpoints" / url.rpartition("/")[2]
    if not path.exists():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            torch.hub.download_url_to_file(url, str(path))
        except OSError as error:
            raise UserError(
                f"Can't download {url}: {first_line(error)}\nGet it on another machine, and pass --set {setting}=FILE."
            ) from error
    return path
