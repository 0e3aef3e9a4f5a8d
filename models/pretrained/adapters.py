"""Low-rank adapters (LoRA) on every linear layer of the language model's blocks."""

import copy
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

from videoprose.models.bundle import Bundle
from videoprose.models.pretrained.consensus import Rarity
from videoprose.models.pretrained.loading import load_network, load_processor

SCALE = 2  # LoRA's α over its rank


def add_adapters(model: nn.Module, rank: int) -> None:
    """They start by changing nothing, and are all that trains. They are float32 whatever the model is."""
    import peft

    config = peft.LoraConfig(r=rank, lora_alpha=SCALE * rank, target_modules=r"text_model\..*_proj")
    peft.inject_adapter_in_model(config, model)
    for layer in model.modules():
        if isinstance(layer, peft.tuners.lora.LoraLayer):
            layer.cast_input_dtype_enabled = False  # autocast narrows the small weights, not peft widening the inputs
    for parameter in adapter_parameters(model).values():
        parameter.data = parameter.data.float()


def adapter_parameters(model: nn.Module) -> dict[str, nn.Parameter]:
    """Under the names that peft saves them by."""
    return {name.replace(".default", ""): each for name, each in model.named_parameters() if each.requires_grad}


@torch.no_grad()
def merge_adapters(model: nn.Module, adapters: Mapping[str, Tensor]) -> None:
    """Add them to a plain model's weights, after which they cost nothing."""
    for name, down in adapters.items():
        if ".lora_A" in name:
            weight = model.get_parameter(name.replace(".lora_A", ""))
            change = SCALE * adapters[name.replace("lora_A", "lora_B")].float() @ down.float()
            weight.copy_(weight.float() + change.to(weight.device))


def bundled(adapters: Mapping[str, Tensor], rarity: Rarity) -> tuple[dict[str, Tensor], list[str]]:
    """A bundle's weights and its vocabulary, which here is of the captions' common n-grams."""
    counts = torch.tensor([rarity.segments, *rarity.counts.values()], dtype=torch.int32)
    return {name: each.half() for name, each in adapters.items()} | {"rarity": counts}, list(rarity.counts)


def read_adapters(bundle: Bundle, folder: Path) -> tuple[dict[str, Tensor], Rarity]:
    weights = bundle.load_weights(folder)
    segments, *counts = weights.pop("rarity").tolist()
    return weights, Rarity(segments, dict(zip(bundle.vocabulary, counts, strict=True)))


def save_merged(base: Path, adapters: Mapping[str, Tensor], out: Path) -> None:
    """A whole model, with a processor that leaves pictures unsplit, as they were in training."""
    network = load_network(base, str(base), torch.float32)
    merge_adapters(network.model, adapters)
    network.save_pretrained(out)
    processor = copy.deepcopy(load_processor(base, str(base)))
    processor.image_processor.size = processor.image_processor.max_image_size  # or a picture is enlarged first
    processor.save_pretrained(out)
