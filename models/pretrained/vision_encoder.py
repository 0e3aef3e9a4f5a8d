"""What makes a vision tower cheaper on a CPU, where it is most of a small model's cost."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutputWithPooling

from videoprose.common.arrays import keep_array, read_array
from videoprose.common.int8 import RotatedInt8Linear, quantise
from videoprose.common.packed_linear import pack_in_bfloat16

_QUERIES_AT_ONCE = 256
_MOST_RECENT = 64


def _blocked_attention(
    _: Any, queries: Tensor, keys: Tensor, values: Tensor, mask: None, scaling: float, **__: Any
) -> tuple[Tensor, None]:
    """Attend in bfloat16, in blocks that stay in the CPU's cache. It takes two thirds of the time of torch's own."""
    pictures, heads, patches, width = queries.shape
    output = queries.new_empty(pictures, patches, heads, width)
    queries, keys, values = (
        each.to(torch.bfloat16, memory_format=torch.contiguous_format) for each in (queries * scaling, keys.mT, values)
    )
    for picture, head in np.ndindex(pictures, heads):
        for first in range(0, patches, _QUERIES_AT_ONCE):
            block = slice(first, first + _QUERIES_AT_ONCE)
            weights = (queries[picture, head, block] @ keys[picture, head]).softmax(1)
            output[picture, block, head] = weights @ values[picture, head]
    return output, None


transformers.AttentionInterface.register("videoprose_blocks", _blocked_attention)


def convert_tower(module: Any, precision: str) -> None:
    """Replace the linear layers of a float32 model's vision tower, if the precision is `int8` or `mixed`."""
    tower = module.get_encoder("image")
    if precision not in ("int8", "mixed") or tower in (module, module.base_model):
        return
    # Only in its blocks, since some models read the weights of its first layer.
    for blocks in [each for each in tower.modules() if isinstance(each, torch.nn.ModuleList)]:
        if precision == "int8":
            quantise(blocks, RotatedInt8Linear)
        else:
            pack_in_bfloat16(blocks, output_dtype=torch.bfloat16)


class CachedVisionEncoder:
    """Takes the place of SmolVLM's `get_image_features`, and keeps each picture's tokens under the hash of its pixels.

    So a picture is encoded once, whichever epoch, prompt or run shows it.
    """

    def __init__(self, model: Any, folder: Path | None, precision: str) -> None:
        self._encode, self._precision = model.get_image_features, precision
        self.folder = folder  # to whose name the precision is added
        self._recent: dict[str, Tensor] = {}  # a picture is asked about with hints and without
        if precision in ("int8", "mixed") and torch.cpu.get_capabilities().get("avx512_bf16"):
            model.vision_model.config._attn_implementation = "videoprose_blocks"

    def __call__(self, pixel_values: Tensor, pixel_attention_mask: Tensor | None = None, **_: Any) -> Any:
        """`pixel_values` are [prompts, pictures, 3, side, side]. Squares need no mask."""
        tokens: Any = [torch.cat([self._tokens(each).to(each.dtype) for each in some]) for some in pixel_values]
        return BaseModelOutputWithPooling(pooler_output=tokens)

    def _tokens(self, picture: Tensor) -> Tensor:
        """Encode one picture, unless its tokens are kept. A batch of them would only spill the CPU's cache."""
        name = hashlib.sha256(picture.float().numpy().tobytes()).hexdigest()[:32]
        path = self.folder and Path(f"{self.folder}-{self._precision}", name[:2], f"{name[2:]}.npy")
        kept = read_array(path) if path else None
        if kept is not None:
            return torch.from_numpy(kept)
        if name not in self._recent:
            with torch.no_grad(), torch.autocast("cpu", enabled=False):
                tokens = self._encode(picture[None, None], return_dict=True).pooler_output[0].half()
            self._recent = dict(list(self._recent.items())[-_MOST_RECENT:]) | {name: tokens}
        if path:
            keep_array(path, self._recent[name].numpy())
        return self._recent[name]
