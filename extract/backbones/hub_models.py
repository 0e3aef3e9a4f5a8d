"""Backbones that transformers loads: image encoders for appearance, and X-CLIP for motion."""

from pathlib import Path
from typing import Any

from torch import Tensor

from videoprose.common.hub import NO_REMOTE_CODE, model_folder
from videoprose.extract.backbones.base import Backbone
from videoprose.extract.sampling import SampledFrames


class _HubModel(Backbone):
    @staticmethod
    def download(name: str, setting: str) -> Path:
        return model_folder(name, setting)

    def __init__(self, name: str, weights: Path) -> None:
        super().__init__(name, weights)
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        if not weights.is_dir():
            raise ValueError("this backbone loads from a folder that holds config.json, not from one file")
        self.processor = transformers.AutoImageProcessor.from_pretrained(weights)
        self.network, report = transformers.AutoModel.from_pretrained(
            weights, output_loading_info=True, **NO_REMOTE_CODE
        )
        self.network.float()
        # transformers fills what a checkpoint lacks with noise. A classifier lacks only the pooler, which we skip.
        self.has_pooler = not report["missing_keys"]
        missing = sorted(key for key in report["missing_keys"] if not key.startswith("pooler."))
        if missing:
            raise ValueError(f"it lacks {len(missing)} of the model's tensors, such as {missing[0]}")
        if hasattr(self.network, "text_model"):
            del self.network.text_model


class ImageEncoder(_HubModel):
    names = "an image encoder on the hub such as facebook/dinov2-small"

    @staticmethod
    def answers_to(name: str) -> bool:
        return "/" in name and not name.startswith("timm/")

    def prepare(self, windows: Tensor) -> Tensor:
        return self.processor(windows[:, 0], return_tensors="pt", input_data_format="channels_first")["pixel_values"]

    def forward(self, frames: Tensor) -> Tensor:
        output: Any = getattr(self.network, "get_image_features", self.network)(pixel_values=frames)
        pooled = getattr(output, "pooler_output", None) if self.has_pooler else None
        return output.last_hidden_state[:, 0] if pooled is None else pooled.flatten(1)


class XClip(_HubModel):
    """Each frame's projected output, after the frames of its window have exchanged messages in every layer."""

    names = "an X-CLIP model such as microsoft/xclip-base-patch32"

    @staticmethod
    def answers_to(name: str) -> bool:
        return "/" in name and "xclip" in name.lower().replace("-", "").replace("_", "")

    def __init__(self, name: str, weights: Path) -> None:
        super().__init__(name, weights)
        del self.network.mit, self.network.prompts_generator
        self.window = SampledFrames(self.network.config.vision_config.num_frames)

    def prepare(self, windows: Tensor) -> Tensor:
        video = list(windows.flatten(0, 1))
        return self.processor(video, return_tensors="pt", input_data_format="channels_first")["pixel_values"][0]

    def forward(self, frames: Tensor) -> Tensor:
        return self.network.visual_projection(self.network.vision_model(pixel_values=frames).pooler_output)
