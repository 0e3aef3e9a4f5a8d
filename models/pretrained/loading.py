"""A vision-language model's files, read by transformers, with errors that say what to do."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image

from videoprose.common.errors import UserError, first_line
from videoprose.models.pretrained.pictures import Pixels

_WAY_OUT = "--model takes a bundle from `pipeline run`, or an image-text-to-text model with a chat template."


def cannot_load(name: str, error: Exception) -> UserError:
    return UserError(f"Can't load {name}: {first_line(error)}\nGet its files again.")


@lru_cache(1)  # a command checks it, and then each of its steps wants it
def load_processor(folder: Path, name: str) -> Any:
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


def load_network(folder: Path, name: str, dtype: torch.dtype) -> Any:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    loader: Any = transformers.AutoModelForImageTextToText
    try:
        network, report = loader.from_pretrained(
            folder, dtype=dtype, output_loading_info=True, weights_only=True, trust_remote_code=False
        )
        if missing := sorted(report["missing_keys"]):  # transformers would fill them with noise
            raise ValueError(f"it lacks {len(missing)} of the model's tensors, such as {missing[0]}")
    except Exception as error:  # each format of weights has its own errors
        raise cannot_load(name, error) from error
    return network.eval().requires_grad_(False)


def question(processor: Any, pictures: Sequence[Pixels], prompt: str) -> Any:
    """The model's inputs, up to where its answer begins."""
    shown = [{"type": "image", "image": Image.fromarray(picture)} for picture in pictures]
    messages = [{"role": "user", "content": [*shown, {"type": "text", "text": prompt}]}]
    return processor.apply_chat_template(
        messages,
        add_generation_prompt=True,
        tokenize=True,
        return_dict=True,
        return_tensors="pt",
        enable_thinking=False,
    )


def fastest_float(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(False) else torch.float32
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32
