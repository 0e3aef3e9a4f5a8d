"""A table's file, and the runs that it stands for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import NamedTuple, Self

import yaml

from videoprose.common.errors import UsageError
from videoprose.common.files import digest
from videoprose.pipeline.presets import TABLES
from videoprose.pipeline.settings.last_run import OF_ONE_COMMAND
from videoprose.pipeline.settings.layers import Layer, build_config, layer_in, read_yaml
from videoprose.pipeline.settings.unused import check_use

LONGEST_SLUG = 32
LAYOUT = (
    "Write `rows:`, and under it each row's name with the settings that it changes. Shared ones go under `settings:`."
)


class AblationRun(NamedTuple):
    row: str
    seed: int


@dataclass(frozen=True)
class AblationTable:
    name: str
    shared: Layer
    rows: dict[str, Layer]
    file_name: str  # of its results, so that a few rows don't replace the whole table

    def only(self, wanted: Sequence[str]) -> Self:
        """Return the table with only these rows, in this order. A row is named whole, or up to its colon."""
        known = {_slug(spelling): row for row in self.rows for spelling in (_label(row), row)}
        unknown = [each for each in wanted if _slug(each) not in known]
        if unknown:
            listed = "".join(f"\n  {row}" for row in self.rows)
            raise UsageError(f"{self.name} has no row {unknown[0]!r}. Its rows are:{listed}")
        rows = {row: self.rows[row] for row in (known[_slug(each)] for each in wanted)}
        return replace(self, rows=rows, file_name=_slug(" ".join([self.name, *map(_label, rows)]))) if rows else self

    def trials(self, under: Layer, named: Layer, in_file: Layer, seeds: int) -> dict[AblationRun, Layer]:
        """Return the flags of each run, the first seed's first. All are checked before any trains."""
        if seeds < 1:
            raise UsageError(f"--seeds is {seeds}. Give at least 1.")
        trials = {}
        for number, (row, own) in product(range(seeds), self.rows.items()):
            flags = under | self.shared | named | own
            try:
                config = build_config(in_file, flags)
                check_use(config, [*named, *own], (), trains=True)
            except UsageError as error:
                raise UsageError(f"In the row {row!r} of {self.name}, {error}") from error
            seed = config.train.seed + number
            name = f"{_slug(self.name)}-{_slug(_label(row))}-seed{seed}"
            trials[AblationRun(row, seed)] = flags | {"train.seed": seed, "name": name}
        return trials


def read_table(name: str) -> AblationTable:
    path = TABLES.get(name.lower(), Path(name))
    if not path.is_file():
        raise UsageError(f"{name} is not a file. Name a table's YAML file, or one of {', '.join(TABLES)}.")
    found = [(key.lower(), node) for key, node in _mapping(read_yaml(path), path)]
    keys = sorted(key for key, _ in found)
    for key in keys:
        if key not in ("rows", "settings"):
            raise UsageError(f"{path} has the unknown key {key!r}. {LAYOUT}")
    if keys not in (["rows"], ["rows", "settings"]):
        raise UsageError(f"{path} has {', '.join(keys)}. {LAYOUT}")
    parts = dict(found)
    rows: dict[str, Layer] = {}
    for row, node in _mapping(parts["rows"], path):
        if not _slug(_label(row)) or _slug(_label(row)) in map(_slug, map(_label, rows)):
            raise UsageError(f"{path}: the row {row!r} needs a unique name. Only the part before a colon counts.")
        rows[row] = layer_in(node, path)
        refused = rows[row].keys() & set(OF_ONE_COMMAND)
        if refused:
            raise UsageError(
                f"{path}: the row {row!r} sets {min(refused)}, which must be the same for all rows. Remove it from "
                "the row."
            )
    return AblationTable(path.stem, layer_in(parts.get("settings"), path), rows, path.stem)


def _mapping(node: yaml.Node | None, path: Path) -> list[tuple[str, yaml.Node]]:
    if not (isinstance(node, yaml.MappingNode) and node.value):
        raise UsageError(f"{path} is not a table. {LAYOUT}")
    return [(" ".join(str(key.value).split()), value) for key, value in node.value]


def _label(row: str) -> str:
    return row.partition(":")[0]


def _slug(text: str) -> str:
    slug = "-".join(re.findall(r"\w+", text.lower()))
    return slug if len(slug) <= LONGEST_SLUG else slug[: LONGEST_SLUG - 6] + digest(slug)[:6]
