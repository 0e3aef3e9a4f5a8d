"""The precision in which a model runs on a device, and whether it fits there. Importing this loads no torch."""

import logging
import math
from functools import cache
from importlib.util import find_spec

from safetensors import safe_open

from videoprose.common.devices import Hardware
from videoprose.common.errors import UsageError
from videoprose.common.files import read_json
from videoprose.models.pretrained.base_model import base_folder, is_smolvlm
from videoprose.models.settings import PretrainedSettings

log = logging.getLogger(__name__)

SMALL_TOWER_WIDTH = 768  # of SmolVLM2-256M and -500M


def precision_on(hardware: Hardware, settings: PretrainedSettings) -> str:
    """Return what the precision resolves to. `auto` takes `mixed` or `int8` only for the smallest SmolVLMs."""
    if settings.precision in ("int8", "mixed") and not _has_instructions(hardware, settings.precision):
        cpus = "x86 CPUs" if settings.precision == "int8" else "x86 CPUs that have bfloat16"
        raise UsageError(
            f"pretrained.precision {settings.precision} is for {cpus}. Leave it out, or pass --set device=cpu."
        )
    if settings.precision != "auto":
        return settings.precision
    if hardware.has_int8 and _has_small_tower(settings):
        return "mixed" if hardware.has_bfloat16 else "int8"
    return "bfloat16" if hardware.has_bfloat16 else "float32"


def can_run(hardware: Hardware, settings: PretrainedSettings, precision: str) -> bool:
    """Tell whether a device has the instructions and the memory for the model in this precision."""
    return _has_instructions(hardware, precision) and _weight_gigabytes(settings, precision) <= hardware.gigabytes


def check_memory(hardware: Hardware, settings: PretrainedSettings) -> None:
    """Refuse a model that won't fit in memory, before the OOM killer ends the process."""
    precision = precision_on(hardware, settings)
    gigabytes = _weight_gigabytes(settings, precision)
    if gigabytes > hardware.gigabytes:
        way_out = "Pass a smaller --model"
        if precision != "bfloat16":
            way_out += ", or --set pretrained.precision=bfloat16"
        raise UsageError(
            f"{settings.model} takes {gigabytes:.0f} GiB in {precision}, and the {hardware.kind} device has "
            f"{hardware.gigabytes:.0f}. {way_out}."
        )


def warn_of_slow_kernels(hardware: Hardware, settings: PretrainedSettings) -> None:
    """Say so if a GPU is about to run linear attention with transformers' reference code."""
    if hardware.kind != "cuda" or find_spec("fla"):
        return
    text_config = read_json(base_folder(settings) / "config.json").get("text_config", {})
    if "linear_attention" in text_config.get("layer_types", ()):
        _warn_once(settings.model)


@cache
def _warn_once(model: str) -> None:
    log.warning(
        "The linear attention of %s runs in transformers' slow reference code. For the fast kernels of "
        'flash-linear-attention, run this in videoprose\'s source folder: pip install ".[cuda]"',
        model,
    )


def _has_instructions(hardware: Hardware, precision: str) -> bool:
    by_precision = {
        "float32": True,
        "bfloat16": hardware.has_bfloat16,
        "int8": hardware.has_int8,
        "mixed": hardware.has_bfloat16 and hardware.has_int8,  # which only an x86 CPU has
    }
    return by_precision[precision]


def _has_small_tower(settings: PretrainedSettings) -> bool:
    folder = base_folder(settings)
    width = read_json(folder / "config.json").get("vision_config", {}).get("hidden_size", math.inf)
    return is_smolvlm(folder) and width <= SMALL_TOWER_WIDTH


def _weight_gigabytes(settings: PretrainedSettings, precision: str) -> float:
    """Return the size of the weights as they are loaded, which for `int8` and `mixed` is in float32."""
    parameters = 0
    for path in base_folder(settings).glob("*.safetensors"):
        with safe_open(path, "numpy") as file:
            parameters += sum(math.prod(file.get_slice(name).get_shape()) for name in file.keys())  # noqa: SIM118
    return parameters * (2 if precision == "bfloat16" else 4) / 2**30
