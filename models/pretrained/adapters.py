"""Low-rank adapters (LoRA) on every linear layer of the language model's blocks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from videoprose.models.bundle import Bundle
from videoprose.models.pretrained.consensus import DocumentFrequency

SCALE = 2  # LoRA's α over its rank


def add_adapters(module: Any, rank: int) -> None:
    """Add adapters, which start by changing nothing and are all that trains. They are float32 in any model."""
    import peft

    model, layers = module.base_model, {each for each in module.get_decoder().modules() if type(each) is nn.Linear}
    targets = [name for name, layer in model.named_modules() if layer in layers]
    peft.inject_adapter_in_model(peft.LoraConfig(r=rank, lora_alpha=SCALE * rank, target_modules=targets), model)
    for layer in model.modules():
        if isinstance(layer, peft.tuners.lora.LoraLayer):
            layer.cast_input_dtype_enabled = False  # autocast narrows the small weights, not peft widening the inputs
    for parameter in adapter_parameters(module).values():
        parameter.data = parameter.data.float()


def adapter_parameters(module: Any) -> dict[str, nn.Parameter]:
    """Return the adapters' weights, under the names that peft saves them by."""
    named = module.base_model.named_parameters()
    return {name.replace(".default", ""): each for name, each in named if each.requires_grad}


@torch.no_grad()
def merge_adapters(module: Any, adapters: Mapping[str, Tensor]) -> None:
    """Add adapters to a plain model's weights, after which they cost nothing."""
    for name, down in adapters.items():
        if ".lora_A" in name:
            weight = module.base_model.get_parameter(name.replace(".lora_A", ""))
            change = SCALE * adapters[name.replace("lora_A", "lora_B")].float() @ down.float()
            weight.copy_(weight.float() + change.to(weight.device))


def bundled(adapters: Mapping[str, Tensor], idf: DocumentFrequency) -> tuple[dict[str, Tensor], list[str]]:
    """Return a bundle's weights and its vocabulary, which here is of the captions' common n-grams."""
    counts = torch.tensor([idf.segments, *idf.counts.values()], dtype=torch.int32)
    return {name: each.half() for name, each in adapters.items()} | {"rarity": counts}, list(idf.counts)


def read_adapters(bundle: Bundle, folder: Path) -> tuple[dict[str, Tensor], DocumentFrequency]:
    weights = bundle.load_weights(folder)
    segments, *counts = weights.pop("rarity").tolist()
    return weights, DocumentFrequency(segments, dict(zip(bundle.vocabulary, counts, strict=True)))
