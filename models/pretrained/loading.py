"""Loading a vision-language model with transformers, with errors that say what to do."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from jinja2 import TemplateError
from safetensors import SafetensorError, safe_open
from torch import Tensor

from videoprose.common.devices import Hardware, is_out_of_memory
from videoprose.common.errors import UsageError, UserError, first_line
from videoprose.common.files import read_json
from videoprose.common.hub import NO_REMOTE_CODE, weight_files
from videoprose.common.memory import keep_freed_memory
from videoprose.common.packed_linear import PackedLinear, pack_in_bfloat16
from videoprose.models.pretrained.adapters import merge_adapters
from videoprose.models.pretrained.base_model import base_folder, is_smolvlm, takes_tiles
from videoprose.models.pretrained.model import Conversation
from videoprose.models.pretrained.precision import precision_on
from videoprose.models.pretrained.prompt_encoder import PromptEncoder
from videoprose.models.pretrained.runner import ModelRunner
from videoprose.models.pretrained.vision_encoder import CachedVisionEncoder, convert_tower
from videoprose.models.settings import PretrainedSettings

_ANOTHER = (
    "--model takes small, medium, large, a model that you trained, or an image-text-to-text model with a chat template."
)
_SERVE_IT = "Serve it with another program, such as vLLM, and pass --endpoint URL."


def check_model(settings: PretrainedSettings) -> None:
    """Make every check that needs no weights loaded, which is quick enough to do before any video is read."""
    folder = base_folder(settings)
    load_processor(folder, settings.model)
    try:
        if not weight_files(folder):
            raise ValueError("it has no weights")
        for file in folder.glob("*.safetensors"):
            safe_open(file, "pt")  # refuses a file that is cut short
    except (SafetensorError, ValueError) as error:
        raise _cannot_load(settings.model, error) from error
    frames = [np.zeros((64, 64, 3), np.uint8)] * min(2, settings.frames_per_event)
    try:
        load_prompt_encoder(settings).prompt(Conversation(settings.prompt, frames, range(len(frames))))
    except (ValueError, TemplateError, ImportError) as error:
        raise UsageError(
            f"{settings.model} rejects the prompt: {first_line(error)}\nLeave tokens such as <image> out of "
            "pretrained.prompt; for a model that takes one picture, pass --set pretrained.frames_per_event=1."
        ) from error


def load_prompt_encoder(settings: PretrainedSettings) -> PromptEncoder:
    processor = load_processor(base_folder(settings), settings.model)
    frames_per_picture = settings.frames_per_picture if takes_tiles(settings) else None
    return PromptEncoder(processor, frames_per_picture, _dtype(settings), settings.visual_tokens)


def load_runner(
    settings: PretrainedSettings,
    device: torch.device,
    vision_cache: Path | None = None,
    adapters: Mapping[str, Tensor] = {},
    trains: bool = False,
) -> ModelRunner:
    """Load the model, with each of its parts in the precision that suits the device.

    `vision_cache` begins the name of a folder for the vision tower's output, which is kept on a CPU.
    """
    precision = precision_on(Hardware.of(device.type), settings)
    settings = settings.model_copy(update={"precision": precision})
    module = load_module(settings, _dtype(settings), device)
    merge_adapters(module, adapters)
    keep_freed_memory()
    convert_tower(module, precision)
    if precision == "mixed" and not trains:  # adapters need plain layers, which training runs under autocast
        pack_in_bfloat16(module.get_decoder(), output_dtype=torch.float32)
        # Logits in bfloat16 would tie, and blur the odds of yes against no.
        module.set_output_embeddings(PackedLinear(module.get_output_embeddings(), torch.float32, torch.float32))
    if device.type == "cpu" and takes_tiles(settings):
        module.model.get_image_features = CachedVisionEncoder(module.model, vision_cache, precision)
    return ModelRunner(module, load_prompt_encoder(settings))


def load_module(settings: PretrainedSettings, dtype: torch.dtype | str, device: torch.device) -> Any:
    _quieten()
    loader: Any = transformers.AutoModelForImageTextToText
    folder = base_folder(settings)
    try:
        module, report = loader.from_pretrained(
            folder, dtype=dtype, device_map=device, output_loading_info=True, **NO_REMOTE_CODE
        )
        missing = sorted(report["missing_keys"])
        if missing:  # transformers would fill them with noise
            raise ValueError(f"it lacks {len(missing)} of the model's tensors, such as {missing[0]}")
    except Exception as error:  # each format of weights has its own errors
        if is_out_of_memory(error):
            raise UserError(
                f"{settings.model} doesn't fit in the free memory of the {device.type} device. "
                "Stop what else uses it, or choose a smaller --model."
            ) from error
        raise _cannot_load(settings.model, error) from error
    return module.eval().requires_grad_(False)


@lru_cache(1)  # a command checks it, and then each of its workers wants it
def load_processor(folder: Path, name: str) -> Any:
    def refusal(cause: str, way_out: str = _ANOTHER) -> UserError:
        return UserError(f"Can't describe videos with {name}: {cause}.\n{way_out}")

    _quieten()
    described = read_json(folder / "config.json")
    kind = described.get("model_type")
    if kind not in transformers.CONFIG_MAPPING:
        if "auto_map" in described:
            raise refusal(
                "it needs custom code (trust_remote_code), which videoprose never runs", f"{_SERVE_IT} {_ANOTHER}"
            )
        raise refusal(f"the installed transformers doesn't support {kind} models", f"Upgrade transformers. {_ANOTHER}")
    try:
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        if type(config) not in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
            raise refusal(f"it is a {kind} model, and not a vision-language model")
        processor = transformers.AutoProcessor.from_pretrained(folder, trust_remote_code=False)
    except (OSError, ValueError, ImportError) as error:
        raise refusal(first_line(error).rstrip(".")) from error
    if not getattr(processor, "chat_template", None):
        raise refusal("it has no chat template", f"Choose its instruction-tuned version. {_ANOTHER}")
    if config.is_encoder_decoder:
        raise refusal(
            "it is an encoder-decoder model, and only decoder-only models are supported", f"{_SERVE_IT} {_ANOTHER}"
        )
    pictures = processor.image_processor
    if hasattr(pictures, "do_image_splitting"):
        pictures.do_image_splitting = False  # or each frame costs a dozen tiles
    if is_smolvlm(folder):
        pictures.size = pictures.max_image_size  # or a picture is enlarged first
    return processor


def _dtype(settings: PretrainedSettings) -> torch.dtype:
    return torch.bfloat16 if settings.precision == "bfloat16" else torch.float32


def _cannot_load(name: str, error: Exception) -> UserError:
    return UserError(f"Can't load {name}: {first_line(error)}\nDownload its files again.")


def _quieten() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
