"""Lists of the items that failed, or that have a warning, each with its reason."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from videoprose.common.errors import examples
from videoprose.common.files import read_json_lines, write_json_lines


def write_reasons(path: Path, reasons: Mapping[str, str]) -> None:
    write_json_lines(path, [{"id": name, "reason": reason} for name, reason in sorted(reasons.items())])


def read_reasons(*paths: Path) -> dict[str, str]:
    return {line["id"]: line["reason"] for path in paths for line in read_json_lines(path)}


def commonest_reasons(reasons: Mapping[str, str]) -> str:
    """Return a line for each of the three commonest reasons, with a few of its items."""
    lines = []
    for reason, count in Counter(reasons.values()).most_common(3):
        names = (name for name in reasons if reasons[name] == reason)
        lines.append(f"  {examples(names)} ({count}): {reason}")
    return "\n".join(lines)
