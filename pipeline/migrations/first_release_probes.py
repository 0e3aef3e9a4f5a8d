"""Probes by the first release, which knew nothing of mirrors, tracks, late starts or wide colours.

Each such video is probed again. One that was misread gets a fingerprint with "+2" after it, under which no work is
stored, so that its work is done again and nobody else's is.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from videoprose.common.files import content_digest, write_bytes, write_json, write_json_lines
from videoprose.common.wording import plural
from videoprose.extract.video import VideoInfo
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.journal import Journal, Record
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.engine.stage import MARKER, read_marker
from videoprose.pipeline.engine.worker import Worker
from videoprose.pipeline.inputs.manifest import manifest_records, read_manifest
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.ops.probing import probe, probe_key, probe_video, probing_op
from videoprose.pipeline.ops.processing import one_by_one
from videoprose.pipeline.settings.common import CommonSettings

# Beside a journal of probes.
HAS_OLD_PROBES = ".old-probes"
MISREAD = ".misread.jsonl"  # by plain fingerprint, the one to go by
UNAPPLIED = ".aliases.jsonl"  # the same, from the third release, whose probes kept the plain one

MANIFEST = "manifest.jsonl"
SHOWN = ("duration", "width", "height", "turns", "mirrored", "track")  # which decide the frames that a model sees


def mark_if_old(folder: Path) -> None:
    for journal in _journals_in(folder):
        if any(map(_is_old, Journal(journal).records.values())):
            write_bytes(journal.with_name(HAS_OLD_PROBES), b"")


def has_unapplied_aliases(folder: Path) -> bool:
    return any(journal.with_name(UNAPPLIED).exists() for journal in _journals_in(folder))


def apply_aliases(folder: Path) -> None:
    for journal in _journals_in(folder):
        if journal.with_name(UNAPPLIED).exists():
            _rename_misread(journal, journal.with_name(UNAPPLIED))
            journal.with_name(UNAPPLIED).replace(journal.with_name(MISREAD))


def migrate(executor: Executor, config: CommonSettings, probes: Path, videos: Callable[[], Sequence[Video]]) -> None:
    deadline = config.features.decode_deadline
    if probes.with_name(HAS_OLD_PROBES).exists():
        _probe_again(Run(executor), probes, videos(), deadline)
    if probes.with_name(MISREAD).exists():  # such a video may have been touched or moved since
        probe(Run(executor), probes, videos(), deadline)
        _rename_misread(probes, probes.with_name(MISREAD))


def _probe_again(run: Run, probes: Path, videos: Sequence[Video], deadline: float) -> None:
    journal = Journal(probes)
    old = [video for video in videos if _is_old(journal.records.get(probe_key(video), {}))]
    op = probing_op(probes.with_name(f"{HAS_OLD_PROBES}.jsonl"), old, deadline)
    results = run.map(replace(op, process=one_by_one(_probe_with_colours, deadline)), old)
    misread = [
        record["fingerprint"]
        for video, record in results.done
        if record["unusual"] or _shown(record["info"]) != _shown(journal.records[probe_key(video)]["info"])
    ]
    if misread:
        log.warning("Processing again %s that an earlier release misread.", plural(len(misread), "video"))
        Journal(probes.with_name(MISREAD)).add({each: {"fingerprint": f"{each}+2"} for each in misread})
    _amend_manifest(probes.parent, {video.id: record["info"] for video, record in results.done})
    again = run.journal(op.journal).records
    journal.add({key: _without(again[key], "unusual") for key in map(probe_key, old)})
    op.journal.unlink(missing_ok=True)
    if not any(map(_is_old, journal.records.values())):
        probes.with_name(HAS_OLD_PROBES).unlink()


def _rename_misread(probes: Path, aliases: Path) -> None:
    journal, new_names = Journal(probes), Journal(aliases).records
    misread = {key: record for key, record in journal.records.items() if record.get("fingerprint") in new_names}
    if misread:
        journal.add({key: record | new_names[record["fingerprint"]] for key, record in misread.items()})


def _journals_in(folder: Path) -> list[Path]:
    return [folder / "probes.jsonl", folder / "01_raw_videos/journal-1.jsonl"]


def _is_old(record: Record) -> bool:
    return bool(record.get("info")) and "seekable" not in record["info"]


def _without(record: Record, field: str) -> Record:
    return {name: value for name, value in record.items() if name != field}


def _shown(info: Mapping[str, Any]) -> list[Any]:
    return [getattr(VideoInfo(**info), name) for name in SHOWN]


def _amend_manifest(folder: Path, infos: Mapping[str, Mapping[str, Any]]) -> None:
    """Amend a run's manifest in place, so that its stage stays done unless a fingerprint has changed."""
    marker, manifest = read_marker(folder), folder / MANIFEST
    if infos and marker and manifest.exists() and marker["outputs"].get(MANIFEST) == content_digest(manifest):
        videos = read_manifest(manifest)
        videos = [replace(each, info=VideoInfo(**infos[each.id])) if each.id in infos else each for each in videos]
        write_json_lines(manifest, manifest_records(videos))
        write_json(folder / MARKER, marker | {"outputs": marker["outputs"] | {MANIFEST: content_digest(manifest)}})


def _probe_with_colours(deadline: float, worker: Worker, video: Video) -> Record:
    from videoprose.extract.colour import is_ordinary
    from videoprose.extract.container import Damage, open_video

    record = probe_video(deadline, worker, video)  # in a child process, which shows that the file is safe to open here
    assert video.source
    assert video.file
    with video.source.local_path(video.file) as path, open_video(path) as (container, stream):
        first = next(Damage().frames(stream, Damage().packets(container, stream)), None)
        return record | {"unusual": first is not None and not is_ordinary(first)}
