"""Appearance from any pretrained timm model."""

from pathlib import Path
from typing import Any

import timm
import torch
from timm.data.config import resolve_model_data_config
from torch import Tensor
from torchvision.transforms import v2

from videoprose.common.errors import UsageError
from videoprose.common.hub import model_folder, weight_files
from videoprose.extract.backbones.base import Backbone, download_checkpoint


class TimmModel(Backbone):
    names = "a timm model such as resnet50.a1_in1k"

    @staticmethod
    def answers_to(name: str) -> bool:
        return "/" not in name.removeprefix("timm/") and timm.is_model(name.removeprefix("timm/"))

    @staticmethod
    def download(name: str, setting: str) -> Path:
        try:
            source = timm.get_pretrained_cfg(name.removeprefix("timm/"))
        except RuntimeError as error:  # an unknown tag
            raise UsageError(f"{error} timm.list_pretrained() has the names.") from error
        if source is not None and source.hf_hub_id:
            return model_folder(source.hf_hub_id, setting)
        if source is not None and isinstance(source.url, str) and source.url:
            return download_checkpoint(source.url, setting)
        raise UsageError(f"timm has no pretrained weights for {name!r}. Choose another, or pass --set {setting}=FILE.")

    def __init__(self, name: str, weights: Path) -> None:
        super().__init__(name, weights)
        file = weight_files(weights)[0] if weights.is_dir() else weights
        # timm reads the file with weights_only=True. Only with the classifier on does it refuse a missing tensor.
        source: dict[str, Any] = {"file": str(file), "custom_load": False}
        network: Any = timm.create_model(name.removeprefix("timm/"), True, pretrained_cfg_overlay=source)
        network.reset_classifier(0)
        self.network = network.to(memory_format=torch.channels_last)
        data = resolve_model_data_config(self.network)
        size = data["input_size"][1:]
        resized = [int(side / data["crop_pct"]) for side in size]
        keeps_shape = data["crop_mode"] != "squash" and size[0] == size[1]
        self.transform = v2.Compose(
            [
                v2.Resize(resized[0] if keeps_shape else resized, v2.InterpolationMode(data["interpolation"])),
                v2.CenterCrop(size),
                v2.ToDtype(torch.float32, scale=True),
                v2.Normalize(data["mean"], data["std"], inplace=True),
            ]
        )

    def prepare(self, windows: Tensor) -> Tensor:
        return self.transform(windows[:, 0]).contiguous(memory_format=torch.channels_last)

    def forward(self, frames: Tensor) -> Tensor:
        return self.network(frames)
