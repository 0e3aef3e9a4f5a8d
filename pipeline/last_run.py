"""The settings of the last run in an output folder, so that `status` and a resumed stage needn't repeat its flags."""

import os
from pathlib import Path
from typing import Any

from videoprose.common.errors import check_format_version
from videoprose.common.files import read_json, write_json
from videoprose.pipeline.config import NAME_OR_PATH, Layer, checked_layer
from videoprose.pipeline.settings import FIELDS, Config, flatten

FORMAT_VERSION = 1
FILE = "last_run.json"
INPUT_KEYS = ("videos", "imported_features", "annotations", "splits")


def remember(config: Config) -> None:
    def portable(value: Any) -> Any:
        """Paths are kept relative to the output folder, which moves with the project."""
        if isinstance(value, tuple):
            return [portable(item) for item in value]
        return os.path.relpath(value.resolve(), config.out.resolve()) if isinstance(value, Path) else value

    settings = flatten(config.model_dump(exclude={"out"}))
    settings |= {key: Path(settings[key]) for key in NAME_OR_PATH if settings[key] and Path(settings[key]).exists()}
    portable_settings = {key: portable(value) for key, value in settings.items()}
    write_json(config.out / FILE, {"format_version": FORMAT_VERSION, "settings": portable_settings})


def recall(out: Path) -> Layer:
    if not (out / FILE).exists():
        return {}
    record = read_json(out / FILE)
    check_format_version(record.get("format_version"), FORMAT_VERSION, out / FILE)
    known = {key: value for key, value in record["settings"].items() if key in FIELDS}
    return checked_layer(known, str(out / FILE), out.resolve())
