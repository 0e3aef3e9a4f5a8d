"""A vision-language model on an OpenAI-compatible server. We choose the frames, and it writes the words."""

import copy
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from videoprose.common.errors import UsageError
from videoprose.common.files import digest
from videoprose.common.wording import plural
from videoprose.models.pretrained.generator import CaptionGenerator
from videoprose.models.served import PROMPT, Key, ServedModel, ServedSettings
from videoprose.models.settings import PretrainedSettings
from videoprose.pipeline.backends import image_text
from videoprose.pipeline.backends.base import Backend, only_english
from videoprose.pipeline.engine.console import estimates, log
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.op import Item, Needs, Op, Process
from videoprose.pipeline.engine.worker import Worker
from videoprose.pipeline.inputs.frames import FrameStore
from videoprose.pipeline.settings.common import CommonSettings

SEGMENTATION_SETTINGS = {"frames_per_event", "max_frames", "event_price"}
REQUEST_SETTINGS = {"model", "prompt", "frame_size"}


class ServedBackend(Backend):
    def __init__(self, settings: ServedSettings, config: CommonSettings) -> None:
        self.settings, self._key = settings, Key.of(settings)
        self.name, self.is_small = str(settings.model), "smolvlm" in str(settings.model).lower()
        self.author, self.requests_per_caption = self.name, settings.samples
        self.max_tokens, self.has_own_prompt = settings.max_tokens, settings.prompt != PROMPT
        self.segmentation = PretrainedSettings(**settings.model_dump(include=SEGMENTATION_SETTINGS))
        self.image_text_model = config.grounding.model
        self._image_text_key = image_text.cache_key(config) if settings.generator.is_grounded else {}

    def open(self, worker: Worker, frames: FrameStore | None = None) -> ServedModel:
        return worker.load(ServedModel, self.settings, self._key)

    def generator(self, worker: Worker) -> CaptionGenerator:
        return self.settings.generator

    def with_resources(self, op: Op[Item], frames_of: Callable[[Item], int], requests_per_item: int = 1) -> Op[Item]:
        warned_of: set[str] = set()

        def is_valid(item: Item, record: Record) -> bool:
            failed_under_a_lower_limit = record.get("max_tokens", self.max_tokens) < self.max_tokens
            return not failed_under_a_lower_limit and op.is_valid(item, record)

        def before_work(items: Sequence[Item]) -> None:
            op.before_work(items)
            frames = requests_per_item * sum(map(frames_of, items))
            what = plural(frames, "frame") if frames else "Sentences, speech and on-screen text"
            requests = requests_per_item * len(items)
            message = "%s will be sent to %s, in %s, plus any retries."
            logger = estimates if frames else log  # a watcher announces the frames itself
            logger.warning(message, what, self.settings.endpoint, plural(requests, "request"))

        def on_record(record: Record) -> None:
            op.on_record(record)
            dropped = sorted(set(record.get("dropped", ())) - warned_of)
            if dropped:
                warned_of.update(dropped)
                log.warning("The server doesn't support %s, so requests are sent without it.", " or ".join(dropped))

        gigabytes = 2 if self.settings.generator.is_grounded else 0.5
        return replace(
            op,
            process=partial(_with_usage, self, op.process),
            needs=Needs(gigabytes=gigabytes, io_threads=self.settings.requests, is_paid=True),
            is_valid=is_valid,
            before_work=before_work,
            on_record=on_record,
        )

    def for_other_prompts(self) -> "ServedBackend":
        """Return the backend for prompts other than ours, to which "I can't see a dog" is an answer and no refusal."""
        other = copy.copy(self)
        other.settings = self.settings.model_copy(update={"prompt": "another"})
        return other

    def frame_store(self, usual: FrameStore) -> FrameStore:
        return replace(usual, side=max(usual.side, self.settings.frame_size))

    def check(self, language: str | None, is_first_use: bool) -> None:
        if language and self.is_small:
            raise only_english(self.name, language)
        if is_first_use:
            with closing(ServedModel(self.settings, self._key)) as model:
                model.check()
            if self.settings.generator.is_grounded:
                image_text.model_folder(self.image_text_model)

    def check_model(self) -> None:
        if not (self.settings.endpoint and self.settings.model):
            raise UsageError("A served model needs both --model NAME and --endpoint URL. There is no default address.")

    def segmentation_key(self) -> dict[str, Any]:
        return {"served": self.settings.model_dump(include=SEGMENTATION_SETTINGS)}

    def caption_key(self) -> dict[str, Any]:
        return {"served": self.bundle_settings() | {"endpoint": self.settings.endpoint}, **self._image_text_key}

    def caption_journal_name(self) -> str:
        """Return the name of the captions' journal. It includes the endpoint, since servers name their own models."""
        return f"{digest(['served', self._chosen(REQUEST_SETTINGS | {'endpoint'}) | self._image_text_key])}.jsonl"

    def answer_key(self) -> dict[str, Any]:
        return self._chosen({"model", "frame_size", "endpoint"})

    def bundle_settings(self) -> dict[str, Any]:
        """Return the settings for a bundle. The endpoint is left out: its user must name the server."""
        return self._chosen(SEGMENTATION_SETTINGS | REQUEST_SETTINGS)

    def _chosen(self, names: set[str]) -> dict[str, Any]:
        optional = self.settings.model_dump(include={"fields", "samples"}, exclude_defaults=True)
        return self.settings.model_dump(include=names) | optional


def _with_usage(backend: ServedBackend, process: Process, worker: Worker, chunk: Sequence[Any]) -> list[Record]:
    """Add the tokens that a request used to its record, and to a failure the limit that it failed under."""
    (record,) = process(worker, chunk)
    if "failure" in record:
        record["max_tokens"] = backend.max_tokens
    return [record | backend.open(worker).account()]
