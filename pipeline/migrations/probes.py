"""Probes by the first release, which knew nothing of mirrors, tracks, late starts or wide colours."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from videoprose.common.files import content_digest, write_bytes, write_json, write_json_lines
from videoprose.extract.video import VideoInfo
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.executors.job import Job
from videoprose.pipeline.engine.journal import Journal, Record
from videoprose.pipeline.engine.stage import MARK, read_mark
from videoprose.pipeline.engine.step import Policy
from videoprose.pipeline.inputs.manifest import manifest_records, read_manifest
from videoprose.pipeline.inputs.video import Video, content_of
from videoprose.pipeline.stages.probing import ALIASES, ProbeWorker, Probing
from videoprose.pipeline.stages.raw_videos import MANIFEST, PROBES, RawVideos

OWED = ".old-probes"  # beside a journal that has any
SHOWN = ("duration", "width", "height", "turns", "mirrored", "track")  # which decide the frames that a model sees


def note_if_old(folder: Path) -> None:
    for journal in (folder / PROBES, *folder.glob("01_raw_videos/journal-*.jsonl")):
        if any(map(_is_old, Journal(journal).records.values())):
            write_bytes(journal.with_name(OWED), b"")


def migrate(stage: RawVideos) -> None:
    """Probes the command's videos again. One that was misread gets a fingerprint under which nothing is stored."""
    owed = (stage.folder if stage.labelled else stage.folder.parent) / OWED
    if not owed.exists() or (stage.labelled and not stage.config.has_inputs) or not isinstance(stage.step, Probing):
        return
    step = stage.step
    old = {name: record for name, record in step.results().items() if _is_old(record)}
    again = _ProbingAgain(owed.with_suffix(".jsonl"), {name: step.items[name] for name in old}, step.deadline)
    with Executor(stage.config) as executor:
        again.run(executor, Policy())
    new = again.results()
    if misread := [
        name for name in new if new[name]["unusual"] or _shown(new[name]["info"]) != _shown(old[name]["info"])
    ]:
        log.warning("%d videos were misread by an earlier release, so their work is done again.", len(misread))
        contents = {content_of(old[name]["fingerprint"]) for name in misread}
        Journal(owed.with_name(ALIASES)).add({each: {"fingerprint": f"{each}+2"} for each in contents})
    if stage.labelled:
        _amend_manifest(stage.folder, {name: record["info"] for name, record in new.items()})
    records = {step.keys[name]: again.journal.records[again.keys[name]] for name in old}
    step.journal.add({key: {name: each[name] for name in each.keys() - {"unusual"}} for key, each in records.items()})
    stage.reopen()
    again.journal.path.unlink(missing_ok=True)
    if not any(map(_is_old, step.journal.records.values())):
        owed.unlink()


def _is_old(record: Record) -> bool:
    return bool(record.get("info")) and "seekable" not in record["info"]


def _shown(info: Mapping[str, Any]) -> list[Any]:
    return [getattr(VideoInfo(**info), name) for name in SHOWN]


def _amend_manifest(folder: Path, infos: Mapping[str, Mapping[str, Any]]) -> None:
    """In place, so that the stage stays done unless a fingerprint has changed."""
    if not infos or not (mark := read_mark(folder)) or not (folder / MANIFEST).exists():
        return
    if mark["outputs"].get(MANIFEST) == content_digest(folder / MANIFEST):
        videos = read_manifest(folder / MANIFEST)
        videos = [replace(each, info=VideoInfo(**infos[each.id])) if each.id in infos else each for each in videos]
        write_json_lines(folder / MANIFEST, manifest_records(videos))
        write_json(folder / MARK, mark | {"outputs": mark["outputs"] | {MANIFEST: content_digest(folder / MANIFEST)}})


class _ProbingAgain(Probing):
    def plan(self, pending: dict[str, Video]) -> tuple[Job, dict[str, Video]]:
        job, tasks = super().plan(pending)
        return replace(job, make_worker=partial(_Worker, self.deadline)), tasks


class _Worker(ProbeWorker):
    def process(self, item: Video) -> Record:
        from videoprose.extract.colour import is_ordinary
        from videoprose.extract.container import Damage, open_video

        record = super().process(item)  # in a child process, which shows that the file is safe to open here
        assert item.source
        assert item.file
        with item.source.lend(item.file) as path, open_video(path) as (container, stream):
            first = next(Damage().frames(stream, Damage().packets(container, stream)), None)
            return record | {"unusual": first is not None and not is_ordinary(first)}
