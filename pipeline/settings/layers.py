"""Settings as people write them, in a file or after --set, turned into a checked `Config`."""

import difflib
import os
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import yaml
from pydantic import ValidationError

from videoprose.common.errors import UsageError
from videoprose.common.settings import nest
from videoprose.pipeline.inputs.sources import is_url
from videoprose.pipeline.settings.tree import FIELDS, MODEL_DEFAULTS, Config

Layer = dict[str, Any]  # values by dotted key

MAX_CHARACTERS = 1 << 20
EMPTY = (None, "", "null", "~", "[]")
GROUPS = {key.rpartition(".")[0] for key in FIELDS} - {""}
NAME_OR_PATH = (
    "train.word_vectors",
    "triplets.spacy_model",
    "pretrained.model",
    "speech.model",
    "grounding.model",
    "objects.model",
    "evaluate.text_encoder",
)


def build_config(*layers: Layer) -> Config:
    """Later layers win, and all of them win over the chosen model's defaults."""
    chosen = {key: value for layer in layers for key, value in layer.items()}
    try:
        return Config.model_validate(nest(MODEL_DEFAULTS.get(str(chosen.get("model")), {}) | chosen))
    except ValidationError as error:
        raise UsageError("\n".join(map(_problem, error.errors()))) from error


def read_config_file(path: Path, base: Path | None = None) -> Layer:
    """Paths in the file are relative to `base`, which is the file's own folder unless given."""
    return layer_in(read_yaml(path), path, base)


def read_yaml(path: Path) -> yaml.Node | None:
    """Nodes keep their lines and their text. The settings' own types decide what "no" or "1e-3" means."""
    try:
        return yaml.compose(_text_of(path), yaml.BaseLoader)
    except RecursionError as error:
        raise UsageError(f"{path} is nested too deeply to be settings. Check the path.") from error
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        raise UsageError(
            f"{where}: not valid YAML ({getattr(error, 'problem', None) or error}). Write `key: value`, indent with "
            "spaces rather than tabs, start comments with #, and put quotes around text that contains a colon."
        ) from error


def layer_in(node: yaml.Node | None, path: Path, base: Path | None = None) -> Layer:
    layer: Layer = {}
    for key, value, where in _entries(node, path):
        if key in layer:
            raise UsageError(f"{where}: {key} is set twice. Keep one.")
        layer[key] = _convert(key, value, base or path.parent)
    return layer


def default_paths(folder: Path) -> Layer:
    defaults = Config()
    annotations = [folder / path for path in defaults.annotations]
    return {"videos": folder / defaults.videos, "annotations": annotations, "out": folder / defaults.out}


def parse_assignments(assignments: Iterable[str]) -> Layer:
    values = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise UsageError(f"--set {assignment}: expected KEY=VALUE, such as --set train.epochs=5.")
        values[key] = value.strip()
    return checked_layer(values, "--set")


def checked_layer(values: Mapping[str, Any], source: str, base: Path = Path()) -> Layer:
    known = {_known(_spelling(key), source): value for key, value in values.items()}
    return {key: _convert(key, value, base) for key, value in known.items()}


def _text_of(path: Path) -> str:
    """Read only as far as the limit, since a pipe or a device has no size to ask for."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text. Check the path, or save it as UTF-8.") from error
    except OSError as error:
        raise UsageError(f"Can't read {path}: {error.strerror}. Check the path.") from error
    if len(text) > MAX_CHARACTERS:
        raise UsageError(f"{path} is larger than the limit of 1 MB for settings. Check the path.")
    return text


def _entries(node: yaml.Node | None, path: Path, prefix: str = "") -> Iterator[tuple[str, Any, str]]:
    if node is None or node.value in ("", "null", "~"):  # a file or a group with only comments in it
        return
    if not isinstance(node, yaml.MappingNode):
        where = f"{path}, line {node.start_mark.line + 1}"
        if not prefix:
            raise UsageError(f"{where}: expected lines of `key: value`, with a space after the colon.")
        raise _unknown(prefix[:-1], where)
    for name, value in node.value:
        key, where = prefix + _spelling(str(name.value)), f"{path}, line {name.start_mark.line + 1}"
        if key in GROUPS:
            yield from _entries(value, path, f"{key}.")
            continue
        items = value.value if isinstance(value, yaml.SequenceNode) else [value]
        if not all(isinstance(item, yaml.ScalarNode) for item in items):
            raise UsageError(f"{where}: {_known(key, where)} takes a plain value. Quote a value that holds braces.")
        yield _known(key, where), value.value if items == [value] else [item.value for item in items], where


def _spelling(key: str) -> str:
    return re.sub(r"[-\s]+", "_", key.strip().lower())


def _known(key: str, where: str) -> str:
    if key not in FIELDS:
        raise _unknown(key, where)
    return key


def _unknown(key: str, where: str) -> UsageError:
    if key in GROUPS:
        members = ", ".join(known for known in FIELDS if known.rpartition(".")[0] == key)
        aside = " Precomputed features go under imported_features." if key == "features" else ""
        return UsageError(f"{where}: {key} is a group, which takes no value. It holds {members}.{aside}")

    def likeness(known: str) -> float:
        name, known_name = key.rpartition(".")[2], known.rpartition(".")[2]
        initials = "".join(word[0] for word in known_name.split("_"))  # "lr"
        by_name = 1.0 if name == initials else difflib.SequenceMatcher(None, name, known_name).ratio()
        return by_name + difflib.SequenceMatcher(None, key, known).ratio()

    return UsageError(f"{where}: there is no setting {key}. Did you mean {max([*FIELDS, *GROUPS], key=likeness)}?")


def _convert(key: str, value: Any, base: Path) -> Any:
    kind = FIELDS[key].annotation
    if get_origin(kind) is tuple:
        items = value if isinstance(value, list | tuple) else [] if value in EMPTY else [value]
        return [base / _home(item) if Path in get_args(kind) else item for item in items]
    if isinstance(value, list):
        raise UsageError(f"{key} takes one value, not a list.")
    if not isinstance(value, str | Path):
        return value
    if type(None) in get_args(kind) and str(value).lower() in ("", "null", "none", "~"):
        return None
    if get_origin(kind) is Literal:
        return str(value).lower()
    if key == "videos" and is_url(value):
        return value
    if (kind is Path or key == "videos") and value in ("", "~", "null"):
        raise UsageError(f"{key} is empty. Give it a path, or leave it out.")
    if kind is Path or Path in get_args(kind):
        return base / _home(value)
    if key in NAME_OR_PATH:
        path = base / _home(value)
        if path.exists():
            return str(path.absolute())
    return value


def _home(path: str | Path) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 - Path's own raises on a name such as "~clips"


def _problem(error: Any) -> str:
    key, cause = ".".join(map(str, error["loc"])), error["msg"].removeprefix("Value error, ")
    if key in GROUPS:
        return f"{key}: {cause}."
    return f"{key} is {textwrap.shorten(repr(error['input']), 200)}, but {cause.replace('Input should', 'it should')}."
