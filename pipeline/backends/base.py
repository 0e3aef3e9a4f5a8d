"""What differs between a vision-language model that runs here and one on a server."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from videoprose.common.errors import UsageError
from videoprose.models.pretrained.generator import CaptionGenerator
from videoprose.models.pretrained.model import Model
from videoprose.models.settings import PretrainedSettings
from videoprose.pipeline.engine.op import Item, Op
from videoprose.pipeline.engine.worker import Worker
from videoprose.pipeline.inputs.frames import FrameStore


class Backend(ABC):
    """A value that is sent to workers, which `open` it to get the `Model`."""

    name: str  # the model's
    author: str  # of its captions, as provenance names it
    requests_per_caption: int = 1
    max_tokens: int
    is_small: bool  # then its answers are calibrated, and it drafts no paragraphs
    has_own_prompt: bool  # the user's, to which answers are kept whole
    segmentation: PretrainedSettings  # how videos are cut for it
    image_text_model: str  # which chooses among its sentences

    # In a worker.

    @abstractmethod
    def open(self, worker: Worker, frames: FrameStore) -> Model:
        """Return the model, which the worker loads only once."""

    @abstractmethod
    def generator(self, worker: Worker) -> CaptionGenerator:
        """Return the prompt and the decoding with which it writes captions."""

    # In the main process.

    @abstractmethod
    def with_resources(self, op: Op[Item], frames_of: Callable[[Item], int], requests_per_item: int = 1) -> Op[Item]:
        """Give an operation that calls the model what this backend needs: resources, or an account of its costs."""

    @abstractmethod
    def for_other_prompts(self) -> "Backend":
        """Return the backend to use for anything but captions, such as questions."""

    def frame_store(self, usual: FrameStore) -> FrameStore:
        """Return the store of the frames that it is shown."""
        return usual

    @abstractmethod
    def check_model(self) -> None:
        """Download the model if need be, and refuse one that is damaged, incompletely named, or of the wrong kind."""

    @abstractmethod
    def check(self, language: str | None, is_first_use: bool) -> None:
        """Refuse a language that it can't write. On a folder's first use, also try a server, and download SigLIP."""

    @abstractmethod
    def bundle_settings(self) -> dict[str, Any]:
        """Return the settings that a bundle of it records."""

    # Cache keys.

    @abstractmethod
    def segmentation_key(self) -> dict[str, Any]:
        """Return the settings that decide its segments."""

    @abstractmethod
    def caption_key(self) -> dict[str, Any]:
        """Return all that decides its captions."""

    @abstractmethod
    def caption_journal_name(self) -> str: ...

    @abstractmethod
    def answer_key(self) -> dict[str, Any]:
        """Return all that decides its answer to a given prompt."""


def only_english(model: str, language: str) -> UsageError:
    return UsageError(
        f"{model} writes only English. For {language}, pass --model medium or large, or a served model with "
        "--endpoint. To write English instead, pass --language en."
    )
