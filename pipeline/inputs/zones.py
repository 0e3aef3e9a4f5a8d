"""The user's file of zones (--zones)."""

import math
from pathlib import Path
from typing import Any

import yaml

from videoprose.common.errors import UserError, first_line
from videoprose.models.objects.zones import Point, Zone
from videoprose.pipeline.inputs.documents import decoded_text

MOST_BYTES, MOST_ZONES, MOST_CORNERS, LONGEST_NAME = 100_000, 50, 200, 60
EXAMPLE = "Write a line for each zone, such as `door: [0, 0.4, 0.3, 1]` for its left, top, right and bottom."


def read_zones(path: Path, encoding: str) -> list[Zone]:
    """Read a YAML or JSON mapping from each zone's name to its rectangle, or to the corners of its polygon."""
    if path.is_file() and path.stat().st_size > MOST_BYTES:
        raise UserError(f"{path} is larger than the limit of 100 KB for zones. Check the path.")
    try:
        # Nodes keep a name such as "no" or "1" as text, and show one that is given twice.
        root = yaml.compose(decoded_text(path, encoding).expandtabs(), yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path} is neither YAML nor JSON: {first_line(error)}. {EXAMPLE}") from error
    if not (isinstance(root, yaml.MappingNode) and root.value):
        raise UserError(f"{path} names no zones. {EXAMPLE}")
    if len(root.value) > MOST_ZONES:
        raise UserError(f"{path} has more than the limit of {MOST_ZONES} zones. Remove some.")
    zones: dict[str, Zone] = {}
    for key, shape in root.value:
        try:
            name = _name(key)
            if name.casefold() in zones:
                raise ValueError(f"{name!r} is named twice")
            zones[name.casefold()] = Zone(name, _corners(shape))
        except ValueError as error:
            raise UserError(f"{path}, line {key.start_mark.line + 1}: {error}. {EXAMPLE}") from error
    return list(zones.values())


def _name(node: Any) -> str:
    name = " ".join(node.value.split()) if isinstance(node, yaml.ScalarNode) else ""
    if not (0 < len(name) <= LONGEST_NAME and name.isprintable()):
        raise ValueError(f"a zone needs a name of up to {LONGEST_NAME} characters")
    return name


def _corners(node: Any) -> list[Point]:
    is_list = isinstance(node, yaml.SequenceNode)
    if is_list and all(isinstance(each, yaml.SequenceNode) for each in node.value):
        if not 3 <= len(node.value) <= MOST_CORNERS:
            raise ValueError(f"a polygon has from 3 to {MOST_CORNERS} corners")
        return [(x, y) for x, y in (_numbers(each, 2) for each in node.value)]
    left, top, right, bottom = _numbers(node, 4)
    if left >= right or top >= bottom:
        raise ValueError("the rectangle is empty, since its last two numbers aren't larger than its first two")
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def _numbers(node: Any, count: int) -> list[float]:
    """Read a list of numbers, with or without its brackets."""
    texts = node.value.split(",") if isinstance(node, yaml.ScalarNode) else [getattr(n, "value", n) for n in node.value]
    try:
        numbers = [float(text) for text in texts]
    except (TypeError, ValueError):
        numbers = []
    if len(numbers) != count or not all(0 <= number < math.inf for number in numbers):
        raise ValueError(f"expected {count} numbers, none of them below 0")
    return numbers
