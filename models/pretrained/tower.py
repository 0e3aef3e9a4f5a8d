"""The frozen vision half of the model: a picture in, the few dozen tokens that stand for it out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from torch import Tensor

from videoprose.common.int8 import quantise
from videoprose.models.pretrained.pictures import Pixels

_QUERIES_AT_ONCE = 256


def _blocked_attention(
    _: Any, queries: Tensor, keys: Tensor, values: Tensor, mask: None, scaling: float, **__: Any
) -> tuple[Tensor, None]:
    """In bfloat16, and in blocks that stay in the CPU's cache. It takes two thirds of the time of torch's own."""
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


class Tower:
    def __init__(self, network: Any, processor: Any, device: torch.device, int8: bool) -> None:
        self._encoder, self._connector = network.model.vision_model.to(device), network.model.connector.to(device)
        self._device, self._dtype = device, self._encoder.dtype
        self._mean, self._deviation = (
            torch.tensor(each, device=device)[:, None, None]
            for each in (processor.image_processor.image_mean, processor.image_processor.image_std)
        )
        if int8:
            quantise(self._encoder)
            if torch.cpu.get_capabilities().get("avx512_bf16"):
                self._encoder.config._attn_implementation = "videoprose_blocks"

    @torch.inference_mode()
    def tokens(self, pictures: Sequence[Pixels]) -> NDArray[np.float16]:
        """[pictures, tokens, width]. One picture is work enough for a CPU, and more would only spill its cache."""
        pixels = torch.from_numpy(np.stack(pictures)).to(self._device).permute(0, 3, 1, 2)
        batches = pixels.split(1 if self._device.type == "cpu" else 32)
        return torch.cat([self._encode(batch) for batch in batches]).half().cpu().numpy()

    def _encode(self, pixels: Tensor) -> Tensor:
        normalised = ((pixels / 255 - self._mean) / self._deviation).to(self._dtype)
        tokens: Tensor = self._connector(self._encoder(normalised).last_hidden_state)
        return tokens
