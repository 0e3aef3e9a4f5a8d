"""The two halves of a SmolVLM, loaded when first needed, with its tower's tokens kept on disk between them."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from videoprose.common.int8 import has_int8_kernels, quantise
from videoprose.common.memory import keep_freed_memory
from videoprose.models.pretrained.adapters import merge_adapters
from videoprose.models.pretrained.consensus import Rarity
from videoprose.models.pretrained.language import LanguageModel
from videoprose.models.pretrained.loading import fastest_float, load_network, load_processor
from videoprose.models.pretrained.pictures import Pixels, tiled
from videoprose.models.pretrained.prose import Choice, as_answer
from videoprose.models.pretrained.token_files import Shown, token_file_name, write_tokens
from videoprose.models.pretrained.tower import Tower
from videoprose.models.pretrained.writer import Writer
from videoprose.models.settings import PretrainedSettings

TUNED_SAMPLES = 48


class SplitModel:
    def __init__(
        self,
        folder: Path,
        settings: PretrainedSettings,
        device: torch.device,
        store: Path,
        adapters: Mapping[str, Tensor] | None = None,
        rarity: Rarity | None = None,
    ) -> None:
        """`store` is a folder for this model's tokens alone."""
        keep_freed_memory()
        self._settings, self._device, self._store = settings, device, store
        self._adapters, self._rarity = adapters or {}, rarity
        self._precision = _precision(settings.precision, device)
        dtype = torch.bfloat16 if self._precision == "bfloat16" else torch.float32
        self._processor: Any = load_processor(folder, settings.model)
        self._network = load_network(folder, settings.model, dtype)

    def look(self, segments: Sequence[Sequence[Pixels]]) -> list[list[str]]:
        """Where in the store the tokens of each segment's frames lie, once those that it lacked have been made."""
        size, each_picture = self._network.config.vision_config.image_size, self._settings.frames_per_picture
        named = [
            [
                (f"{self._precision}/{token_file_name(picture)}", picture)
                for picture in tiled(frames, each_picture, size)
            ]
            for frames in segments
        ]
        if new := {name: picture for some in named for name, picture in some if not (self._store / name).exists()}:
            for name, tokens in zip(new, self._tower.tokens(list(new.values())), strict=True):
                write_tokens(self._store / name, tokens)
        return [[name for name, _ in some] for some in named]

    def write(self, segments: Sequence[Shown]) -> list[list[Choice]]:
        samples = self._settings.samples or (1 if self._rarity is None else TUNED_SAMPLES)
        return Writer(self._language, self._settings, samples, self._rarity).write(segments)

    @torch.no_grad()
    def likelihoods(self, shown: Shown, sentences: Sequence[str]) -> list[float]:
        """The log-probability that it would begin with each sentence."""
        model = self._language
        trunk = model.trunk(shown)
        answers = [model.encode(as_answer(each))[: self._settings.max_tokens] for each in sentences]
        return [
            value for at in range(0, len(answers), 64) for value in model([trunk], [answers[at : at + 64]])[0].tolist()
        ]

    @cached_property
    def _tower(self) -> Tower:
        return Tower(self._network, self._processor, self._device, self._precision == "int8")

    @cached_property
    def _language(self) -> LanguageModel:
        model = LanguageModel(self._network, self._processor, self._settings.prompt)
        merge_adapters(model, self._adapters)
        if self._precision == "int8":
            quantise(model)
        return model.to(self._device)


def _precision(wanted: str, device: torch.device) -> str:
    if wanted == "auto":
        int8 = device.type == "cpu" and has_int8_kernels()
        return "int8" if int8 else str(fastest_float(device)).removeprefix("torch.")
    return wanted
