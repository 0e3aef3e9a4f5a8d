"""Folders that an earlier release wrote, brought to today's formats once. No stage knows an older one.

A caption folder's exports are migrated by `outputs.migrations`, and bundles by `models.migrations`.
"""

from collections.abc import Sequence
from pathlib import Path

from videoprose.common.errors import check_format_version
from videoprose.common.files import read_json
from videoprose.pipeline.engine.runner import only_run_in
from videoprose.pipeline.engine.stage import Stage
from videoprose.pipeline.migrations import folders, pretrained_captions, probes, served_answers
from videoprose.pipeline.settings import last_run
from videoprose.pipeline.stages.raw_videos import PROBES, RawVideos


def on_opening(folder: Path) -> None:
    """Of a run's --out, or the work folder of `caption`. It opens no video, and a kill leaves it to be done again."""
    if _is_older(folder):
        with only_run_in(folder):
            if _is_older(folder):
                folders.migrate(folder)


def before_work(stages: Sequence[Stage]) -> None:
    """What needs the videos, or the command's settings. The folder is locked."""
    videos = stages[0]
    assert isinstance(videos, RawVideos)
    probes.migrate(videos)
    served_answers.migrate(videos.family, videos.folder.parent)
    pretrained_captions.migrate(videos, stages[1])


def _is_older(folder: Path) -> bool:
    if not (record := folder / last_run.FILE).exists():
        return (folder / PROBES).exists()
    check_format_version(version := read_json(record).get("format_version"), last_run.FORMAT_VERSION, record)
    return bool(version < last_run.FORMAT_VERSION)
