"""What the last command in an output folder chose, so that the next one needn't repeat it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from videoprose.common.errors import UsageError, check_format_version
from videoprose.common.files import read_json, write_json
from videoprose.common.settings import flatten
from videoprose.models.migrations import EARLIER_PRETRAINED_DEFAULTS, EARLIER_SGN_DEFAULTS
from videoprose.models.pretrained.base_model import is_small
from videoprose.models.settings import SIZES
from videoprose.pipeline.inputs.sources import is_url
from videoprose.pipeline.settings.common import NAMED, results_folder
from videoprose.pipeline.settings.layers import NAME_OR_PATH, Layer, build_config, checked_layer
from videoprose.pipeline.settings.tree import FIELDS, Config

FORMAT_VERSION = 3
FILE = "last_run.json"
INPUT_KEYS = ("videos", "imported_features", "annotations", "splits")
# These say where work runs and what it may contact, so they hold only for the command that names them.
OF_ONE_COMMAND = (
    *("out", "name", "executor", "ray_address", "workers", "device", "max_failure_share"),
    *("served.endpoint", "served.key_variable"),
)


@dataclass(frozen=True)
class LastRun:
    settings: Layer = field(default_factory=dict)  # that the user chose by flags
    endpoint: str | None = None  # whose answers the folder has. It is contacted only when it is named again.
    file: Path | None = None
    in_file: Layer = field(default_factory=dict)
    # Of `run`.
    inputs: Layer = field(default_factory=dict)  # as they came out, defaults included
    # Of `caption`.
    videos: Sequence[str] = ()
    states: Mapping[str, Sequence[str]] = field(default_factory=dict)  # of the stages, where no videos are known

    @classmethod
    def of(cls, config: Config) -> Self:
        """Return the record of a run with these settings, as if each that is not at its default had been a flag."""
        settings = {key: value for key, value in chosen_in(config).items() if key not in INPUT_KEYS}
        return cls(settings, config.endpoint, inputs=inputs_of(config))

    @classmethod
    def read(cls, folder: Path) -> Self:
        if not (folder / FILE).exists():
            return cls()
        record, here = read_json(folder / FILE), folder.resolve()
        check_format_version(record.get("format_version"), FORMAT_VERSION, folder / FILE)

        def layer(name: str) -> Layer:
            known = {key: value for key, value in record.get(name, {}).items() if key in FIELDS}
            return {
                key: _normal(value) for key, value in checked_layer(lasting(known), str(folder / FILE), here).items()
            }

        last = cls(
            layer("settings"),
            record.get("endpoint"),
            _normal(here / record["file"]) if record.get("file") else None,
            layer("in_file"),
            layer("inputs"),
            [each if is_url(each) else os.path.normpath(here / each) for each in record.get("videos", ())],
            record.get("states", {}),
        )
        return last.with_earlier_defaults() if record["format_version"] < 3 else last

    @classmethod
    def of_name(cls, out: Path, name: str | None) -> Self:
        """Return what a named run remembers. A new name takes only the inputs of the unnamed run, or of the latest."""
        own = results_folder(out, name)
        if (own / FILE).exists():
            return cls.read(own)
        records = list(out.glob(FILE)) or sorted(
            out.glob(f"{NAMED}/*/{FILE}"), key=lambda path: path.stat().st_mtime_ns
        )
        return cls.read(records[-1].parent).of_inputs() if records else cls()

    def with_earlier_defaults(self) -> Self:
        """Spell out the defaults that the folder's model had in formats 1 and 2, which keeps its work."""
        chosen = self.in_file | self.settings
        earlier: Layer = {}
        pretrained: str = chosen.get("pretrained.model", "small")
        if not is_small(SIZES.get(pretrained.lower(), pretrained)):
            earlier |= flatten(EARLIER_PRETRAINED_DEFAULTS, "pretrained.")
        if chosen.get("model") == "sgn" and self.inputs:  # only `run` has inputs, and only it trains
            earlier |= EARLIER_SGN_DEFAULTS
        return replace(self, settings=self.settings | {key: earlier[key] for key in earlier if key not in chosen})

    def of_inputs(self) -> Self:
        return type(self)({key: self.settings[key] for key in INPUT_KEYS if key in self.settings}, inputs=self.inputs)

    def server_not_named(self) -> UsageError:
        return UsageError(
            f"This folder's captions are from {self.settings.get('served.model', 'a model')} at {self.endpoint}. "
            "Frames are sent only to a server that the command names, so add --endpoint URL. To use another model, "
            "pass --reset."
        )

    def write(self, folder: Path) -> None:
        here = folder.resolve()
        record = {
            **{name: portable(getattr(self, name), folder) for name in ("settings", "in_file", "inputs")},
            "endpoint": self.endpoint,
            "file": self.file and os.path.relpath(self.file.resolve(), here),
            # A link keeps its own name, which is a video's id.
            "videos": [each if is_url(each) else os.path.relpath(each, here) for each in self.videos],
            "states": self.states,
        }
        write_json(
            folder / FILE, {"format_version": FORMAT_VERSION} | {key: each for key, each in record.items() if each}
        )


def lasting(layer: Mapping[str, Any]) -> Layer:
    return {key: value for key, value in layer.items() if key not in OF_ONE_COMMAND}


def chosen_in(config: Config, *supplied: Layer) -> Layer:
    """Return the model, and the settings that come neither from its defaults nor from the supplied layers."""
    model = {"model": config.model}
    usual = flatten(build_config(*supplied, model).model_dump())
    return {key: value for key, value in flatten(config.model_dump()).items() if value != usual[key]} | model


def inputs_of(config: Config) -> Layer:
    return {key: getattr(config, key) for key in INPUT_KEYS}


def portable(layer: Layer, folder: Path) -> dict[str, Any]:
    """Return the settings with paths made relative to the folder, so that the project can be moved."""

    def relative(value: Any) -> Any:
        if isinstance(value, tuple | list):
            return [relative(item) for item in value]
        return os.path.relpath(value.resolve(), folder.resolve()) if isinstance(value, Path) else value

    paths = {key: Path(layer[key]) for key in NAME_OR_PATH if layer.get(key) and Path(layer[key]).exists()}
    return {key: relative(value) for key, value in (lasting(layer) | paths).items()}


def described(settings: Layer) -> str:
    def text(value: Any) -> str:
        if isinstance(value, tuple | list):
            return f"[{', '.join(map(text, value))}]"
        return {None: "null", True: "true", False: "false"}[value] if isinstance(value, bool | None) else str(value)

    return ", ".join(f"{key}={text(value)}" for key, value in settings.items())


def _normal(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_normal, value))
    return Path(os.path.normpath(value)) if isinstance(value, Path) else value
