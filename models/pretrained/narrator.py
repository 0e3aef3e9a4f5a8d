"""A vision-language model that transformers loads, asked about a few frames at a time."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from jinja2 import TemplateError
from numpy.typing import NDArray
from PIL import Image
from safetensors import SafetensorError, safe_open

from videoprose.common.errors import UsageError, UserError, first_line
from videoprose.common.hub import weight_files
from videoprose.models.pretrained.prose import first_sentence
from videoprose.models.settings import PretrainedSettings

_WAY_OUT = "--model takes a bundle from `pipeline run`, or an image-text-to-text model with a chat template."


def check_model(folder: Path, settings: PretrainedSettings) -> None:
    """All that can be found wrong without loading the weights, which is quick enough to do before any video is read."""
    processor = _load_processor(folder, settings.model)
    try:
        if not weight_files(folder):
            raise ValueError("it has no weights")
        for file in folder.glob("*.safetensors"):
            safe_open(file, "pt")  # refuses a file that is cut short
    except (SafetensorError, ValueError) as error:
        raise _cannot_load(settings, error) from error
    try:
        _question(processor, [np.zeros((64, 64, 3), np.uint8)] * min(2, settings.frames_per_event), settings.prompt)
    except (ValueError, TemplateError) as error:
        raise UsageError(
            f"{settings.model} refuses the question: {first_line(error)}\nLeave tokens such as <image> out of "
            "pretrained.prompt; for a model that takes one picture, pass --set pretrained.frames_per_event=1."
        ) from error


def _cannot_load(settings: PretrainedSettings, error: Exception) -> UserError:
    return UserError(f"Can't load {settings.model}: {first_line(error)}\nGet its files again.")


def _load_processor(folder: Path, name: str) -> Any:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        if type(config) not in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
            raise ValueError(f"it is a {config.model_type} model")
        processor = transformers.AutoProcessor.from_pretrained(folder, trust_remote_code=False)
        if not getattr(processor, "chat_template", None):
            raise ValueError("it has no chat template")
    except (OSError, ValueError, ImportError) as error:
        raise UserError(f"Can't describe videos with {name}: {first_line(error)}\n{_WAY_OUT}") from error
    if hasattr(processor.image_processor, "do_image_splitting"):
        processor.image_processor.do_image_splitting = False  # or each frame costs a dozen tiles
    return processor


def _question(processor: Any, frames: Sequence[NDArray[np.uint8]], prompt: str) -> Any:
    pictures = [{"type": "image", "image": Image.fromarray(frame)} for frame in frames]
    messages = [{"role": "user", "content": [*pictures, {"type": "text", "text": prompt}]}]
    return processor.apply_chat_template(
        messages, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
    )


class Narrator:
    def __init__(self, folder: Path, settings: PretrainedSettings, device: torch.device) -> None:
        self._settings, self._processor = settings, _load_processor(folder, settings.model)
        half = device.type == "cuda" and torch.cuda.is_bf16_supported(False)
        loader: Any = transformers.AutoModelForImageTextToText
        try:
            model, report = loader.from_pretrained(
                folder,
                dtype=torch.bfloat16 if half else torch.float32,
                output_loading_info=True,
                weights_only=True,
                trust_remote_code=False,
            )
            if missing := sorted(report["missing_keys"]):  # transformers would fill them with noise
                raise ValueError(f"it lacks {len(missing)} of the model's tensors, such as {missing[0]}")
        except Exception as error:  # each format of weights has its own errors
            raise _cannot_load(settings, error) from error
        self._model = model.to(device).eval()

    @torch.inference_mode()
    def describe(self, frames: Sequence[NDArray[np.uint8]]) -> str:
        """One sentence, or nothing if the model says nothing. Decoding is greedy, so it is repeatable."""
        try:
            return self._answer(_question(self._processor, frames, self._settings.prompt))
        except (RuntimeError, ValueError, IndexError) as error:  # out of memory, or past the model's context
            raise UserError(
                f"{self._settings.model} failed on {len(frames)} frames: {first_line(error)}\n"
                "Lower pretrained.frames_per_event, shorten pretrained.prompt, or choose a smaller model."
            ) from error

    def _answer(self, question: Any) -> str:
        inputs = question.to(self._model.device, self._model.dtype)
        asked = 0 if self._model.config.is_encoder_decoder else inputs["input_ids"].shape[1]

        def said(tokens: torch.Tensor) -> str:
            return str(self._processor.decode(tokens[0, asked:], skip_special_tokens=True))

        def has_begun_another(tokens: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
            return torch.tensor([bool(first_sentence(said(tokens))[1])], device=tokens.device)

        tokens = self._model.generate(
            **inputs,
            do_sample=False,
            num_beams=1,
            max_new_tokens=self._settings.max_tokens,
            stopping_criteria=transformers.StoppingCriteriaList([has_begun_another]),
        )
        return first_sentence(said(tokens))[0]
