"""Tensors and a JSON note in one safetensors file, with a checksum, so that damage is never read as weights."""

import hashlib
import json
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from videoprose.common.errors import UserError, check_format_version
from videoprose.common.files import write_bytes

FORMAT_VERSION = 1


class DamagedFileError(UserError):
    pass


def checksum(tensors: dict[str, Tensor]) -> str:
    """Hash the tensors' names and values."""
    hasher = hashlib.sha256()
    for name in sorted(tensors):
        hasher.update(name.encode())
        hasher.update(tensors[name].detach().cpu().reshape(-1).view(torch.uint8).numpy().tobytes())
    return hasher.hexdigest()[:32]


def save_tensors(path: Path, tensors: dict[str, Tensor], note: dict[str, Any] | None = None) -> None:
    """Write the tensors and the note atomically."""
    tensors = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    header = {"format_version": FORMAT_VERSION, "checksum": checksum(tensors), "note": note}
    write_bytes(path, safetensors.torch.save(tensors, {"videoprose": json.dumps(header)}))


def load_tensors(path: Path) -> tuple[dict[str, Tensor], Any]:
    """Return the tensors and the note. Raises DamagedFileError if the file is missing or fails its checksum."""
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["videoprose"])
            check_format_version(header.get("format_version"), FORMAT_VERSION, path)
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118 - not a dict
        if checksum(tensors) != header["checksum"]:
            raise ValueError("its checksum is wrong")
    except (OSError, SafetensorError, KeyError, ValueError) as error:
        raise DamagedFileError(f"{path} is missing or damaged ({error}).") from error
    return tensors, header["note"]
