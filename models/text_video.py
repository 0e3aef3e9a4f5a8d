"""Text and frames in one space, by a model with a tower for each, such as SigLIP."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from torch.nn.functional import normalize

from videoprose.common.arrays import Vectors
from videoprose.common.errors import UserError, first_line
from videoprose.common.hub import NO_REMOTE_CODE
from videoprose.common.int8 import Int8Linear, RotatedInt8Linear, quantise


class TextEncoder:
    def __init__(self, folder: Path, device: torch.device | None = None) -> None:
        """Without a `device` it is exact, and loads soonest, which suits a few queries."""
        # From tokenizer.json, which spares SigLIP the sentencepiece package.
        self._network, self._tokenizer = _load(folder, transformers.PreTrainedTokenizerFast)
        del self._network.vision_model
        if device is not None:
            _make_quick(self._network, self._network.text_model, device, RotatedInt8Linear)

    @torch.inference_mode()
    def __call__(self, texts: Sequence[str]) -> Vectors:
        # SigLIP reads its result off the last position, so it must be padded as it was in training.
        length = self._network.config.text_config.max_position_embeddings
        texts = [text.lower() for text in texts]  # as SigLIP 2 was trained. The others' tokenizers do it themselves
        tokens = self._tokenizer(texts, padding="max_length", truncation=True, max_length=length, return_tensors="pt")
        return _unit(self._network.get_text_features(input_ids=tokens["input_ids"].to(self._network.device)))


class FrameEncoder:
    def __init__(self, folder: Path, device: torch.device) -> None:
        self._network, self._processor = _load(folder, transformers.AutoImageProcessor)
        del self._network.text_model
        _make_quick(self._network, self._network.vision_model, device, Int8Linear)

    @torch.inference_mode()
    def __call__(self, frames: Sequence[NDArray[np.uint8]]) -> Vectors:
        pixels = self._processor(list(frames), return_tensors="pt", input_data_format="channels_last")["pixel_values"]
        pixels = pixels.to(self._network.device, self._network.dtype)
        return _unit(self._network.get_image_features(pixel_values=pixels))


def _make_quick(network: Any, tower: Any, device: torch.device, layer: type[Int8Linear]) -> None:
    if device.type == "cpu":
        quantise(tower.encoder, layer)
    else:
        network.to(device, torch.float16)


def _load(folder: Path, preprocessor: Any) -> tuple[Any, Any]:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        network, report = transformers.AutoModel.from_pretrained(
            folder, dtype=torch.float32, output_loading_info=True, **NO_REMOTE_CODE
        )
        if not (hasattr(network, "get_text_features") and hasattr(network, "get_image_features")):
            raise ValueError(f"it is a {network.config.model_type} model, which doesn't embed both text and pictures")
        if report["missing_keys"]:  # transformers would fill them with noise
            raise ValueError(f"it lacks tensors, such as {min(report['missing_keys'])}")
        return network, preprocessor.from_pretrained(folder)
    except Exception as error:  # each file format has errors of its own
        raise UserError(
            f"Can't match text to pictures with {folder}: {first_line(error)}. Name a SigLIP or CLIP model."
        ) from error


def _unit(output: Any) -> Vectors:
    return normalize(output.pooler_output.float()).cpu().numpy()
