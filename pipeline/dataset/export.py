"""`pipeline export` of a folder of captions: a training set."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from videoprose.common.errors import UsageError, UserError
from videoprose.common.files import write_text
from videoprose.common.spans import Span
from videoprose.common.wording import plural
from videoprose.extract.video import ClipSpec
from videoprose.models.measures import are_complete
from videoprose.pipeline.dataset.advice import advice_on, note_on_splits
from videoprose.pipeline.dataset.clips import Clip, ClipFolder
from videoprose.pipeline.dataset.cutter import WORK, Cutter, open_cutter
from videoprose.pipeline.dataset.edits import TEXTS, DatasetEdits, ExportedRow
from videoprose.pipeline.dataset.metadata import (
    METADATA,
    Row,
    dataset_card,
    files_beside_clips,
    row_of,
    with_uniform_columns,
)
from videoprose.pipeline.dataset.report import REPORT, write_report
from videoprose.pipeline.dataset.selection import ClipCandidate, counted, kept, select
from videoprose.pipeline.dataset.shapes import Shape, Size
from videoprose.pipeline.dataset.shards import import_pyarrow, write_shards
from videoprose.pipeline.dataset.splits import split_clips
from videoprose.pipeline.dataset.trainers import TrainerFiles, TrainerFormat
from videoprose.pipeline.inputs.video import Shot, Video
from videoprose.pipeline.migrations.earlier_clips import EarlierClips
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.conditions import Condition
from videoprose.pipeline.outputs.facts import MEASURES, SOURCE_MEASURES
from videoprose.pipeline.outputs.own_files import OwnFiles
from videoprose.pipeline.search.library import Library
from videoprose.pipeline.settings.common import CommonSettings

FILES = "files"
LONGEST_TRIGGER = 200
NOT_CUT = "that could not be cut"


@dataclass(frozen=True)
class ExportOptions:
    format: str = FILES
    where: Sequence[str] = ()
    keeps: Collection[str] = ()
    shape: Shape = field(default_factory=Shape)
    trigger: str = ""
    trainer: TrainerFormat | None = None
    split: str | None = None  # the only one to export

    def __post_init__(self) -> None:
        if len(self.trigger) > LONGEST_TRIGGER:
            raise UsageError(f"--trigger may have at most {LONGEST_TRIGGER} characters.")
        if self.trainer and self.format != FILES:
            raise UsageError("--for writes a file for each clip, as the trainer expects. Remove --format.")
        if self.format == "parquet":
            import_pyarrow()


class Exported(NamedTuple):
    summary: str
    notes: list[str]  # what the user may want to do next
    trouble: str


def export(library: Library, out: Path, options: ExportOptions, config: CommonSettings) -> Exported:
    """Take in edits, choose the clips, cut those that `out` lacks, and write its metadata and its report."""
    folder = library.folder
    folder.require_edits()
    with open_cutter(library, out, "export", config) as cutter:
        edits = DatasetEdits(out, folder)
        edits.take_in()
        if not folder.is_read_only:
            folder.export()  # so that its files show those edits too
        where = folder.catalog.conditions(options.where, (*MEASURES, *SOURCE_MEASURES))
        captions = [caption for caption in folder.catalog.captions() if caption.rows]
        videos = cutter.videos(captions)
        candidates = _choose(captions, videos, where, cutter, library, options)
        split_clips(candidates, options.split)

        clips = _cut(candidates, cutter, options)
        summary, notes = _summary(candidates), advice_on(candidates, options.shape)
        notes += note_on_splits(candidates, options.split, options.trainer is not None)
        if not kept(candidates):
            why = cutter.trouble() or " ".join(notes) or "Loosen --where, or see --keep."
            raise UserError(f"{out} stays as it was, because the export would be empty: {summary} {why}")

        usage = _write_metadata(candidates, clips, library, edits, out, options)
        write_report(out, summary, candidates, cutter.run, library.frame_store(config))
        notes += filter(None, [usage, f"{out / REPORT} shows what was kept, and what was left out."])
        return Exported(summary, notes, cutter.trouble())


def _choose(
    captions: Sequence[Caption],
    videos: Mapping[str, Video],
    where: Sequence[Condition],
    cutter: Cutter,
    library: Library,
    options: ExportOptions,
) -> list[ClipCandidate]:
    """Measure, select and plan. A set of an earlier release keeps its clips, and the measures that chose them."""
    shape = options.shape

    def select_with(known: Mapping[str, Mapping[Span, Shot]]) -> list[ClipCandidate]:
        given = [_given_measures(caption, known.get(caption.id, {})) for caption in captions]
        measured = list(_with_measures(given, videos, cutter))
        return select(measured, videos, where, options.keeps, library.withheld, shape)

    earlier = EarlierClips(cutter.out, shape.sides, shape.rate)
    if not earlier or shape.frames or shape.bucket_multiple:
        return select_with({})

    def earlier_clip(candidate: ClipCandidate) -> tuple[ClipSpec, str] | None:
        return earlier.find(_path_in_set(candidate, options), candidate.video, candidate.sentence.span)

    known = {caption.id: earlier.measures(caption, videos[caption.id]) for caption in captions}
    for candidate in kept(select_with(known)):
        if not earlier_clip(candidate):  # it has to be cut, which takes today's measures
            known[candidate.video.id].pop(candidate.sentence.span, None)
    candidates = select_with(known)
    for candidate in kept(candidates):
        candidate.spec, candidate.earlier_digest = earlier_clip(candidate) or (candidate.spec, "")
    return candidates


def _given_measures(caption: Caption, shots: Mapping[Span, Shot]) -> Caption:
    return caption.with_measures(list(shots.values()), list(shots))


def _with_measures(captions: Sequence[Caption], videos: Mapping[str, Video], cutter: Cutter) -> Iterator[Caption]:
    """Measure the sentences that weren't cut as shots, were retimed, or lack some of today's measures.

    A video that can't be measured is left out.
    """
    lacking = {}
    for caption in captions:
        measured = {(seen.start, seen.end) for seen in caption.observations if are_complete(dict(seen.measures))}
        spans = {sentence.span for sentence in caption.rows} - measured
        if spans:
            lacking[videos[caption.id]] = spans
    shots = cutter.measure(lacking)
    for caption in captions:
        if caption.id in shots:
            yield _given_measures(caption, shots[caption.id])
        elif videos[caption.id] not in lacking:
            yield caption


def _cut(candidates: Sequence[ClipCandidate], cutter: Cutter, options: ExportOptions) -> ClipFolder:
    """Cut the clips that are kept, and leave out those that fail."""
    by_file = {_path_in_set(each, options): each for each in kept(candidates)}
    clips = cutter.cut(
        Clip(file, each.video, each.spec, each.earlier_digest) for file, each in by_file.items() if each.spec
    )
    for file in by_file.keys() - clips.made.keys():
        by_file[file].reason = NOT_CUT
    return clips


def _path_in_set(candidate: ClipCandidate, options: ExportOptions) -> str:
    return _clips_folder(options) + _file_name(candidate, options)


def _clips_folder(options: ExportOptions) -> str:
    """Return where the clips lie in the dataset. Shards keep theirs too, so that a change encodes only its own."""
    return "" if options.format == FILES else f"{WORK}/clips/"


def _file_name(candidate: ClipCandidate, options: ExportOptions) -> str:
    if candidate.spec and options.trainer and options.trainer.has_a_folder_for_each_size:
        return f"{Size(candidate.spec.width, candidate.spec.height)}/{candidate.name}.mp4"
    return f"{candidate.name}.mp4"


def _summary(candidates: Sequence[ClipCandidate]) -> str:
    left_out = Counter(candidate.reason for candidate in candidates if candidate.reason)
    reasons = ", ".join(counted(count, reason) for reason, count in left_out.most_common())
    return f"{plural(len(kept(candidates)), 'clip')}; left out: {reasons or 'none'}."


def _write_metadata(
    candidates: Sequence[ClipCandidate],
    clips: ClipFolder,
    library: Library,
    edits: DatasetEdits,
    out: Path,
    options: ExportOptions,
) -> str:
    """Write all but the clips, and remove what no longer belongs. Returns how to give the set to its trainer."""
    chosen = sorted(kept(candidates), key=lambda each: (each.video.id, each.sentence.span))
    rows, types = with_uniform_columns([row_of(each, _file_name(each, options), options.trigger) for each in chosen])
    for_trainer = options.trainer.files(out.absolute(), rows) if options.trainer else TrainerFiles({}, "")
    if options.format == FILES:
        listed = [METADATA]
        clip_pattern = "*/*.mp4" if "/" in rows[0]["file_name"] else "*.mp4"
        texts = files_beside_clips(rows) | for_trainer.texts
        texts["README.md"] = dataset_card([clip_pattern, METADATA], for_trainer.usage)
        editable = [_as_exported(row, each, library) for row, each in zip(rows, chosen, strict=True)]
    else:
        listed = write_shards(options.format, rows, types, clips, out, _clips_folder(options))
        texts, editable = {"README.md": dataset_card(["shard-*"])}, []
    with edits.replacing(editable):
        if options.format == FILES:
            write_text(out / METADATA, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))
            clips.journal.add({METADATA: {"rows": len(rows)}})
        OwnFiles(out / WORK / TEXTS).write({out / name: text for name, text in texts.items()}, removes_others=True)
        _remove_others(clips, out, {*clips.made, *listed})
    return for_trainer.usage


def _as_exported(row: Row, candidate: ClipCandidate, library: Library) -> ExportedRow:
    video = candidate.video.id
    return ExportedRow(row, video, str(library.folder.catalog.content_of(video)), candidate.sentence)


def _remove_others(clips: ClipFolder, out: Path, wanted: Collection[str]) -> None:
    """Remove the clips and shards that earlier exports wrote, and that are no longer wanted."""
    gone = [name for name, record in clips.journal.records.items() if record and name not in wanted]
    inside = [name for name in gone if (out / name).resolve().is_relative_to(out.resolve())]
    clips.set_aside_edited(inside)
    for name in inside:
        (out / name).unlink(missing_ok=True)
    for folder in {(out / name).parent for name in inside}:
        with suppress(OSError):  # it still holds something
            folder.rmdir()
    clips.journal.add({name: {} for name in gone})
