"""The settings of the last run in an output folder, so that `status` and a resumed stage needn't repeat its flags."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from videoprose.common.errors import check_format_version
from videoprose.common.files import read_json, write_json
from videoprose.pipeline.config import NAME_OR_PATH, Layer, checked_layer
from videoprose.pipeline.inputs.sources import is_url
from videoprose.pipeline.settings import FIELDS, Config, flatten

FORMAT_VERSION = 1
FILE = "last_run.json"
INPUT_KEYS = ("videos", "imported_features", "annotations", "splits")


def remember(config: Config, folder: Path, addresses: Sequence[str] | None = None) -> None:
    """With the `addresses` of a caption folder's videos, only the settings that were chosen are kept."""
    here = folder.resolve()

    def portable(value: Any) -> Any:
        """Paths are kept relative to the folder, which moves with the project."""
        if isinstance(value, tuple | list):
            return [portable(item) for item in value]
        return os.path.relpath(value.resolve(), here) if isinstance(value, Path) else value

    settings = flatten(config.model_dump(exclude={"out"}, exclude_unset=addresses is not None))
    settings |= {key: Path(name) for key in NAME_OR_PATH if (name := settings.get(key)) and Path(name).exists()}
    record = {"format_version": FORMAT_VERSION, "settings": {key: portable(value) for key, value in settings.items()}}
    if addresses is not None:  # a link keeps its own name, which is a video's id
        record["videos"] = [each if is_url(each) else os.path.relpath(each, here) for each in addresses]
    write_json(folder / FILE, record)


def recall(folder: Path) -> Layer:
    known = {key: value for key, value in _read(folder).get("settings", {}).items() if key in FIELDS}
    return checked_layer(known, str(folder / FILE), folder.resolve())


def recall_addresses(folder: Path) -> list[str] | None:
    addresses, here = _read(folder).get("videos"), folder.resolve()
    return addresses and [each if is_url(each) else os.path.normpath(here / each) for each in addresses]


def _read(folder: Path) -> dict[str, Any]:
    if not (folder / FILE).exists():
        return {}
    record: dict[str, Any] = read_json(folder / FILE)
    check_format_version(record.get("format_version"), FORMAT_VERSION, folder / FILE)
    return record
