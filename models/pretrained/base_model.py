"""Which pretrained model the settings name, where it lies and how it is run. Importing this loads no torch."""

import math
import re
from pathlib import Path

from safetensors import safe_open

from videoprose.common.devices import Hardware
from videoprose.common.errors import UsageError, UserError
from videoprose.common.files import content_digest, read_json
from videoprose.common.hub import folder_of
from videoprose.models.settings import PretrainedSettings

SMALL_TOWER_WIDTH = 768  # of SmolVLM2-256M and -500M
# The GiB that a GPU should have to caption with each, and to fine-tune it: its weights, and room for a batch.
GIGABYTES = {"large": (22, 38), "medium": (7, 11), "small": (0, 0)}


def base_folder(settings: PretrainedSettings) -> Path:
    """Downloaded if need be, at the revision that is asked for."""
    return folder_of(settings.model, "pretrained.model", settings.revision)


def check_revision(settings: PretrainedSettings) -> None:
    """Adapters fit only the weights that they were trained on. A copy of a hub model has to be taken on trust."""
    is_commit = re.fullmatch(r"[0-9a-f]{40}", settings.revision or "")
    folder = Path(settings.model)
    if settings.revision and not is_commit and folder.is_dir() and content_digest(folder) != settings.revision:
        raise UserError(
            f"{folder} is not the model that these adapters were trained on. Say where that one is now, with "
            "--set pretrained.model=FOLDER, or train again."
        )


def largest_size(hardware: Hardware, trains: bool) -> str:
    """Without bfloat16, weights take twice the room."""
    room = hardware.gigabytes / (1 if hardware.has_bfloat16 else 2) if hardware.kind == "cuda" else 0
    return next(size for size, needs in GIGABYTES.items() if needs[trains] <= room)


def precision_on(hardware: Hardware, settings: PretrainedSettings) -> str:
    """`auto` takes int8 only for the one tower on which it is measured to keep the captions."""
    if settings.precision == "int8" and not hardware.has_int8:
        raise UsageError("pretrained.precision int8 is for x86 CPUs. Leave it out, or pass --set device=cpu.")
    if settings.precision != "auto":
        return settings.precision
    if hardware.kind == "cuda" and hardware.has_bfloat16:
        return "bfloat16"
    folder = base_folder(settings)
    width = read_json(folder / "config.json").get("vision_config", {}).get("hidden_size", math.inf)
    return "int8" if hardware.has_int8 and is_smolvlm(folder) and width <= SMALL_TOWER_WIDTH else "float32"


def check_room(hardware: Hardware, settings: PretrainedSettings) -> None:
    """Or the system would end the command without a word."""
    weights = 0
    for path in base_folder(settings).glob("*.safetensors"):
        with safe_open(path, "numpy") as file:
            weights += sum(math.prod(file.get_slice(name).get_shape()) for name in file.keys())  # noqa: SIM118
    precision = precision_on(hardware, settings)
    if (gigabytes := weights * (2 if precision == "bfloat16" else 4) / 2**30) > hardware.gigabytes:
        halve = ", or --set pretrained.precision=bfloat16" * (precision != "bfloat16")
        raise UsageError(
            f"{settings.model} takes {gigabytes:.0f} GiB in {precision}, and the {hardware.kind} device has "
            f"{hardware.gigabytes:.0f}. Pass a smaller --model{halve}."
        )


def is_smolvlm(folder: Path) -> bool:
    return read_json(folder / "config.json").get("model_type") in ("smolvlm", "idefics3")


def takes_tiles(settings: PretrainedSettings) -> bool:
    return settings.tiles and is_smolvlm(base_folder(settings))
