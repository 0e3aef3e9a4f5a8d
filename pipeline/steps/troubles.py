"""Telling the user which videos failed, and why."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from videoprose.common.errors import examples
from videoprose.common.files import write_json_lines
from videoprose.pipeline.engine.console import log


def causes(reasons: Mapping[str, str]) -> str:
    """The commonest reasons, each with a few of its videos."""
    return "\n".join(
        f"  {examples(name for name in reasons if reasons[name] == reason)} ({count}): {reason}"
        for reason, count in Counter(reasons.values()).most_common(3)
    )


def list_troubles(path: Path, reasons: Mapping[str, str], what_happened: str) -> None:
    write_json_lines(path, [{"id": name, "reason": reason} for name, reason in sorted(reasons.items())])
    if reasons:
        log.warning("%d of the videos %s; see %s\n%s", len(reasons), what_happened, path, causes(reasons))
