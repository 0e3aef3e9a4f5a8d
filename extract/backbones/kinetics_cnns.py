"""Motion from 3D CNNs trained on Kinetics-400, with their classifiers taken off."""

import importlib
from pathlib import Path
from typing import NamedTuple

import torch
import torchvision
from torch import Tensor, nn
from torchvision.transforms import v2

from videoprose.extract.backbones.base import Backbone, download_checkpoint, read_checkpoint
from videoprose.extract.sampling import CentredClip

KINETICS_RATE = 30


class _Published(NamedTuple):
    module: str
    frames: int
    stride: int
    side: int


PYTORCHVIDEO = {
    "pytorchvideo/x3d_xs": _Published("x3d", 4, 12, 182),
    "pytorchvideo/x3d_s": _Published("x3d", 13, 6, 182),
    "pytorchvideo/x3d_m": _Published("x3d", 16, 5, 256),
    "pytorchvideo/i3d_r50": _Published("resnet", 8, 8, 256),
    "pytorchvideo/slow_r50": _Published("resnet", 8, 8, 256),
    "pytorchvideo/slowfast_r50": _Published("slowfast", 32, 2, 256),
}
TORCHVISION = ("torchvision/r2plus1d_18", "torchvision/r3d_18", "torchvision/mc3_18")


class PytorchvideoCnn(Backbone):
    names = ", ".join(PYTORCHVIDEO)

    @staticmethod
    def answers_to(name: str) -> bool:
        return name in PYTORCHVIDEO

    @staticmethod
    def download(name: str, setting: str) -> Path:
        module = importlib.import_module(f"pytorchvideo.models.hub.{PYTORCHVIDEO[name].module}")
        return download_checkpoint(module.checkpoint_paths[Path(name).name], setting)

    def __init__(self, name: str, weights: Path) -> None:
        super().__init__(name, weights)
        published = PYTORCHVIDEO[name]
        self.window = CentredClip(published.frames, published.stride / KINETICS_RATE)
        self.two_pathways = published.module == "slowfast"
        self.network = getattr(importlib.import_module("pytorchvideo.models.hub"), Path(name).name)(pretrained=False)
        self.network.load_state_dict(read_checkpoint(weights))
        head = self.network.blocks[-1]
        head.proj, head.activation = nn.Identity(), None
        self.transform = v2.Compose(
            [
                v2.Resize(published.side),
                v2.CenterCrop(published.side),
                v2.ToDtype(torch.float32, scale=True),
                v2.Normalize([0.45] * 3, [0.225] * 3),
            ]
        )

    def prepare(self, windows: Tensor) -> Tensor:
        return self.transform(windows).transpose(1, 2)

    def forward(self, clips: Tensor) -> Tensor:
        if not self.two_pathways:
            return self.network(clips)
        slow = torch.linspace(0, clips.shape[2] - 1, clips.shape[2] // 4).long()
        return self.network([clips[:, :, slow], clips])


class TorchvisionCnn(Backbone):
    names = ", ".join(TORCHVISION)
    window = CentredClip(16, 1 / 15)

    @staticmethod
    def answers_to(name: str) -> bool:
        return name in TORCHVISION

    @staticmethod
    def download(name: str, setting: str) -> Path:
        return download_checkpoint(torchvision.models.get_model_weights(Path(name).name).DEFAULT.url, setting)

    def __init__(self, name: str, weights: Path) -> None:
        super().__init__(name, weights)
        self.network = torchvision.models.get_model(Path(name).name)
        self.network.load_state_dict(read_checkpoint(weights))
        self.network.fc = nn.Identity()
        self.transform = torchvision.models.get_model_weights(Path(name).name).DEFAULT.transforms()

    def prepare(self, windows: Tensor) -> Tensor:
        return self.transform(windows.contiguous())

    def forward(self, clips: Tensor) -> Tensor:
        return self.network(clips)
