"""A vision-language model whose weights we run, as published or with fine-tuned adapters."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from videoprose.common.batching import Batcher
from videoprose.common.devices import choose_device
from videoprose.common.errors import UsageError
from videoprose.common.files import digest
from videoprose.common.hub import folder_digest, known_revision, weight_files
from videoprose.models.bundle import Bundle
from videoprose.models.pretrained.base_model import base_folder, check_revision, is_small, is_smolvlm
from videoprose.models.pretrained.generator import CaptionGenerator
from videoprose.models.pretrained.model import Model
from videoprose.models.settings import PICTURE_PROMPT, PretrainedSettings
from videoprose.pipeline.backends import image_text
from videoprose.pipeline.backends.base import Backend, only_english
from videoprose.pipeline.engine.op import Item, Needs, Op
from videoprose.pipeline.engine.worker import Device, Worker
from videoprose.pipeline.inputs.frames import FrameStore
from videoprose.pipeline.settings.common import CommonSettings

VERSION = 3  # raised when what is stored would be wrong for the same inputs
SEGMENTS_PER_CHUNK = 8  # a CPU's batch. A GPU's is made of many workers' chunks
GENERATION_SETTINGS = {"prompt", "max_tokens", "samples", "frames_per_picture", "precision"}
SEGMENTATION_SETTINGS = {"event_price", "max_frames", "frames_per_event", "clip_seconds"}


@dataclass(frozen=True)
class Adapters:
    """A fine-tuned bundle's LoRA adapters. A copy's compare equal, so a worker needn't load them again."""

    bundle: Path = field(compare=False)
    checksum: str


class LocalBackend(Backend):
    def __init__(self, settings: PretrainedSettings, config: CommonSettings, bundle: Path | None) -> None:
        folder = Path(settings.model)
        self.name = folder.name if folder.is_dir() else settings.model
        self.is_small = is_small(settings.model)
        self._as_given = self.segmentation = settings
        self.max_tokens = settings.max_tokens
        self.image_text_model, self._image_text_key = config.grounding.model, image_text.cache_key(config)

        self._bundle = bundle
        description = Bundle.read(bundle) if bundle else None
        self._checksum = description and description.weights_checksum
        self.adapters = None
        if bundle and description and description.training.get("epochs"):
            self.adapters = Adapters(bundle.absolute(), description.weights_checksum)
        self.author = f"{self.name}, fine-tuned" if self.adapters else self.name
        self.has_own_prompt = settings.prompt != PICTURE_PROMPT and not self.adapters

    @cached_property
    def revision(self) -> str | None:
        """Of the model's files. It is worked out late, since a download may be what decides it."""
        model = self._as_given.model
        return folder_digest(Path(model)) if Path(model).is_dir() else self._as_given.revision or known_revision(model)

    @property
    def settings(self) -> PretrainedSettings:
        """With the revision, so that every worker loads the same files."""
        return self._as_given.model_copy(update={"revision": self.revision})

    def open(self, worker: Worker, frames: FrameStore) -> Model:
        from videoprose.models.pretrained.loading import load_prompt_encoder
        from videoprose.models.pretrained.local import LocalModel

        batcher = worker.load_shared(load_batched_model, self.settings, self.adapters)
        return LocalModel(worker.load(load_prompt_encoder, self.settings), batcher.submit, self.vision_cache(frames))

    def generator(self, worker: Worker) -> CaptionGenerator:
        return worker.load(_load_generator, self.settings, self.adapters)

    def vision_cache(self, frames: FrameStore) -> Path | None:
        """Return the folder for the vision encoder's output. It is in the frame store, and so within its size limit."""
        return frames.folder / f"tokens-{digest(self.revision)}" if frames.bytes else None

    def with_resources(self, op: Op[Item], frames_of: Callable[[Item], int], requests_per_item: int = 1) -> Op[Item]:
        needs = Needs(
            model="fine-tuned" if self.adapters else "vision-language",
            gpu="shared",
            gigabytes=self._gigabytes,
            feeder_gigabytes=1.5,
            chunk_size=SEGMENTS_PER_CHUNK,
            ray_above=3 * SEGMENTS_PER_CHUNK,
        )
        return replace(op, needs=needs)

    def for_other_prompts(self) -> "LocalBackend":
        """Return the backend without its adapters, which have learned to caption whatever they are asked."""
        return self._with(adapters=None)

    def with_settings(self, **changes: Any) -> "LocalBackend":
        settings = self._as_given.model_copy(update=changes)
        return self._with(_as_given=settings, segmentation=settings)

    def check(self, language: str | None, is_first_use: bool) -> None:
        if language and is_smolvlm(base_folder(self._as_given)):
            raise only_english(self.name, language)
        if is_first_use and self._as_given.samples != 1 and not self.has_own_prompt:
            image_text.model_folder(self.image_text_model)

    def check_model(self) -> None:
        from videoprose.models.pretrained.loading import check_model

        folder = Path(self._as_given.model)
        if self._bundle and folder.is_absolute() and not folder.is_dir():
            raise UsageError(
                f"{self._bundle} was fine-tuned from {folder}, which is missing. Give that model's folder with --set "
                "pretrained.model=FOLDER."
            )
        check_model(self._as_given)
        check_revision(self._as_given)
        if self._bundle:
            Bundle.read(self._bundle).load_weights(self._bundle)

    def segmentation_key(self) -> dict[str, Any]:
        return {"pretrained": self._as_given.model_dump(include=SEGMENTATION_SETTINGS)}

    def caption_key(self) -> dict[str, Any]:
        own = self.settings.model_dump(include=GENERATION_SETTINGS) | self.identity()
        if self.has_own_prompt:
            own["answers"] = "whole"
        own |= self.settings.model_dump(include={"tiles", "visual_tokens"}, exclude_defaults=True)
        return {"the model": self._checksum, "pretrained": own, **self._image_text_key}

    def caption_journal_name(self) -> str:
        """Return the name of the captions' journal. A bundle without adapters shares the published model's."""
        return f"{digest(self.caption_key() | {'the model': self.adapters and self.adapters.checksum})}.jsonl"

    def answer_key(self) -> dict[str, Any]:
        key = self.identity() | self.settings.model_dump(include={"precision", "tiles", "frames_per_picture"})
        return key | self.settings.model_dump(include={"visual_tokens"}, exclude_defaults=True)

    def bundle_settings(self) -> dict[str, Any]:
        return self.settings.model_dump()

    def identity(self) -> dict[str, Any]:
        return {"model": self.name, "revision": self.revision, "version": VERSION}

    def _with(self, **attributes: Any) -> "LocalBackend":
        other = copy.copy(self)
        vars(other).update(attributes)
        return other

    def _gigabytes(self) -> float:
        stored = sum(file.stat().st_size for file in weight_files(base_folder(self.settings))) / 2**30
        return 2 + 2 * stored  # weights may be stored in half the bytes that they take on a CPU


def load_batched_model(settings: PretrainedSettings, adapters: Adapters | None, device: Device) -> Batcher:
    from videoprose.models.pretrained.adapters import read_adapters
    from videoprose.models.pretrained.loading import load_runner
    from videoprose.models.pretrained.local import batcher_for

    weights = read_adapters(Bundle.read(adapters.bundle), adapters.bundle)[0] if adapters else {}
    return batcher_for(load_runner(settings, choose_device(device.name), adapters=weights))


def _load_generator(settings: PretrainedSettings, adapters: Adapters | None) -> CaptionGenerator:
    if adapters is None:
        return CaptionGenerator.of(settings)
    from videoprose.models.pretrained.adapters import read_adapters

    _, idf = read_adapters(Bundle.read(adapters.bundle), adapters.bundle)
    return CaptionGenerator.of(settings, idf)
