"""Folders that an earlier release wrote, brought to today's formats. No other code knows an older format.

Each migration spells out the names and the keys that it reads (see `old_keys.py`), so that a change to today's code
can't hide old work from it. Bundles, which are read where they lie, are migrated by `models.migrations`.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

from videoprose.common.errors import check_format_version
from videoprose.common.files import read_json
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.runner import only_run_in
from videoprose.pipeline.families.base import Family
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.migrations import (
    first_release_captions,
    first_release_probes,
    last_run_format_1,
    served_answers,
    unrecorded_precision,
)
from videoprose.pipeline.settings import last_run
from videoprose.pipeline.settings.common import CommonSettings


def on_opening(folder: Path) -> None:
    """Migrate a run's --out, or the work folder of `caption`. It opens no video, and is repeated after a kill."""
    if _has_old_settings(folder) or first_release_probes.has_unapplied_aliases(folder):
        with only_run_in(folder):
            if _has_old_settings(folder):
                last_run_format_1.migrate(folder)
            first_release_probes.apply_aliases(folder)


def before_probing(
    executor: Executor, config: CommonSettings, probes: Path, videos: Callable[[], Sequence[Video]]
) -> None:
    """Migrate what needs the command's videos. `probes` is their journal, and its folder is locked."""
    first_release_probes.migrate(executor, config, probes, videos)


def before_captioning(executor: Executor | None, family: Family, folder: Path) -> None:
    """Migrate what needs the command's settings, since old journals are named by digests of those."""
    served_answers.migrate(family.settings.model_dump(), folder)
    unrecorded_precision.record_for_features(family, folder)
    first_release_captions.migrate(family, folder)
    unrecorded_precision.adopt_captions(executor, family, folder)


def _has_old_settings(folder: Path) -> bool:
    record = folder / last_run.FILE
    if not record.exists():  # a caption folder of the first release has none, and nor has one with only trials
        return (folder / "probes.jsonl").exists() and not (folder / "trials").exists()
    version = read_json(record).get("format_version")
    check_format_version(version, last_run.FORMAT_VERSION, record)
    return bool(version == 1)
