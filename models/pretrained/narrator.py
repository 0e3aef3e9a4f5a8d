"""Any vision-language model that transformers loads, asked about a few frames at a time."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from jinja2 import TemplateError
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from videoprose.common.errors import UsageError, UserError, first_line
from videoprose.common.hub import weight_files
from videoprose.models.pretrained.loading import cannot_load, fastest_float, load_network, load_processor, question
from videoprose.models.pretrained.prose import Choice, first_sentence, is_thinking, whole_answer, with_speech
from videoprose.models.settings import PICTURE_PROMPT, PretrainedSettings

VIDEO_PROMPT = "Write a short caption for this video."  # in place of the default, since these frames are not tiled


def check_model(folder: Path, settings: PretrainedSettings) -> None:
    """All that can be found wrong without loading the weights, which is quick enough to do before any video is read."""
    processor = load_processor(folder, settings.model)
    try:
        if not weight_files(folder):
            raise ValueError("it has no weights")
        for file in folder.glob("*.safetensors"):
            safe_open(file, "pt")  # refuses a file that is cut short
    except (SafetensorError, ValueError) as error:
        raise cannot_load(settings.model, error) from error
    try:
        question(processor, [np.zeros((64, 64, 3), np.uint8)] * min(2, settings.frames_per_event), settings.prompt)
    except (ValueError, TemplateError) as error:
        raise UsageError(
            f"{settings.model} refuses the question: {first_line(error)}\nLeave tokens such as <image> out of "
            "pretrained.prompt; for a model that takes one picture, pass --set pretrained.frames_per_event=1."
        ) from error


class Narrator:
    def __init__(self, folder: Path, settings: PretrainedSettings, device: torch.device) -> None:
        self._settings, self._processor = settings, load_processor(folder, settings.model)
        self._is_ours = settings.prompt == PICTURE_PROMPT
        self._prompt = VIDEO_PROMPT if self._is_ours else settings.prompt
        dtype = fastest_float(device) if device.type == "cuda" else torch.float32
        self._model = load_network(folder, settings.model, dtype).to(device)

    @torch.inference_mode()
    def choose(self, frames: Sequence[NDArray[np.uint8]], speech: str = "") -> Choice:
        """With the geometric mean of its tokens' probabilities."""
        try:
            return self._answer(question(self._processor, frames, with_speech(self._prompt, speech)))
        except (RuntimeError, ValueError, IndexError) as error:  # out of memory, or past the model's context
            raise UserError(
                f"{self._settings.model} failed on {len(frames)} frames: {first_line(error)}\n"
                "Lower pretrained.frames_per_event, shorten pretrained.prompt, or choose a smaller model."
            ) from error

    def _answer(self, asking: Any) -> Choice:
        inputs = asking.to(self._model.device, self._model.dtype)
        asked = 0 if self._model.config.is_encoder_decoder else inputs["input_ids"].shape[1]
        opening = "<think>" if is_thinking(self._processor.decode(inputs["input_ids"][0, -4:])) else ""

        def said(tokens: torch.Tensor) -> str:
            return opening + str(self._processor.decode(tokens[0, asked:], skip_special_tokens=True))

        def has_begun_another(tokens: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
            return torch.tensor([self._is_ours and bool(first_sentence(said(tokens))[1])], device=tokens.device)

        written = self._model.generate(
            **inputs,
            do_sample=False,
            num_beams=1,
            output_scores=True,
            return_dict_in_generate=True,
            max_new_tokens=self._settings.max_tokens,
            stopping_criteria=transformers.StoppingCriteriaList([has_begun_another]),
        )
        likelihood = torch.cat(written.scores).float().log_softmax(1).amax(1).mean()
        text, is_finished = said(written.sequences), len(written.scores) < self._settings.max_tokens
        return Choice(
            first_sentence(text)[0] if self._is_ours else whole_answer(text, is_finished), likelihood.exp().item()
        )
