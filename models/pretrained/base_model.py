"""Which pretrained model the settings name, where it lies and how it is run. Importing this loads no torch."""

import re
from pathlib import Path

from videoprose.common.devices import Hardware
from videoprose.common.errors import UsageError, UserError
from videoprose.common.files import content_digest, read_json
from videoprose.common.hub import folder_of
from videoprose.models.settings import PretrainedSettings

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
    return "int8" if hardware.has_int8 and is_smolvlm(base_folder(settings)) else "float32"


def is_smolvlm(folder: Path) -> bool:
    return read_json(folder / "config.json").get("model_type") in ("smolvlm", "idefics3")


def takes_tiles(settings: PretrainedSettings) -> bool:
    return settings.tiles and is_smolvlm(base_folder(settings))
