"""`pipeline export` of a folder of captions: a training set."""

import json
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import yaml

from videoprose.common.errors import UsageError, UserError
from videoprose.common.files import encoded, write_text
from videoprose.pipeline.dataset.clips import ClipFolder, Shape
from videoprose.pipeline.dataset.cutter import WORK, cutting
from videoprose.pipeline.dataset.edits import METADATA, TEXTS, DatasetEdits, ExportedRow
from videoprose.pipeline.dataset.selection import Example, measured, select
from videoprose.pipeline.dataset.shards import Row, arrow, write_shards
from videoprose.pipeline.outputs.facts import MEASURES
from videoprose.pipeline.outputs.own_files import OwnFiles
from videoprose.pipeline.search.library import Library
from videoprose.pipeline.settings.common import CommonSettings

FILES = "files"
LONGEST_TRIGGER = 200
# `datasets` takes these for a clip's own file, or `pipeline run` for its times or its split.
TAKEN_NAMES = ("video", "id", "file", "split", "subset", "start", "end", "from", "to", "text", "language")


@dataclass(frozen=True)
class ExportOptions:
    format: str = FILES
    where: Sequence[str] = ()
    keeps: Collection[str] = ()
    shape: Shape = field(default_factory=Shape)
    trigger: str = ""


class Exported(NamedTuple):
    clips: int
    left_out: Counter[str]
    trouble: str

    def __str__(self) -> str:
        reasons = ", ".join(f"{count} {reason}" for reason, count in self.left_out.most_common())
        return f"{self.clips} clips; left out: {reasons or 'none'}."


def export(library: Library, out: Path, options: ExportOptions, config: CommonSettings) -> Exported:
    if len(options.trigger) > LONGEST_TRIGGER:
        raise UsageError(f"--trigger may have at most {LONGEST_TRIGGER} characters.")
    if options.format == "parquet":
        arrow()
    folder = library.folder
    folder.require_edits()
    with cutting(library, out, "export", config) as cutter:
        edits = DatasetEdits(out, folder)
        edits.take_in()
        if not folder.is_read_only:
            folder.export()  # so that its files show those edits too
        where = folder.catalog.conditions(options.where, MEASURES)
        videos = cutter.videos(captions := [each for each in folder.catalog.captions() if each.rows])
        captions = list(measured(captions, videos, cutter))
        examples, left_out = select(captions, videos, where, options.keeps, library.withheld)
        inside = "" if options.format == FILES else f"{WORK}/clips/"
        by_file = {f"{inside}{each.name}.mp4": each for each in examples}
        step = cutter.cut({name: each.clip for name, each in by_file.items()}, options.shape)
        if not (made := step.made):
            why = cutter.trouble() or "Loosen --where, or see --keep."
            raise UserError(f"{out} stays as it was, since it would have {Exported(0, left_out, '')} {why}")
        rows, kinds = _uniform(
            [_row(by_file[name], record["frames"], options.trigger) for name, record in made.items()]
        )
        shards = [] if options.format == FILES else write_shards(options.format, rows, kinds, step, out, inside)
        texts = {"README.md": _card(["shard-*"])} if shards else _beside_clips(rows)
        editable = [] if shards else [_as_exported(row, by_file[row["file_name"]], library) for row in rows]
        with edits.replacing(editable):
            if not shards:
                write_text(out / METADATA, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))
                step.journal.add({METADATA: {"rows": len(rows)}})
            own = OwnFiles(cutter.work / TEXTS)
            own.write({out / name: text for name, text in texts.items()}, removes_others=True)
            _remove_others(step, out, {*made, *(shards or [METADATA])})
        return Exported(len(rows), left_out, cutter.trouble())


def _as_exported(row: Row, example: Example, library: Library) -> ExportedRow:
    video = example.clip.video.id
    return ExportedRow(row, video, str(library.folder.catalog.content_of(video)), example.sentence)


def _row(example: Example, frames: int, trigger: str) -> Row:
    clip, text = example.clip, ", ".join(filter(None, [trigger.strip(" ,"), example.sentence.text]))
    row = {"file_name": f"{example.name}.mp4", "caption": text, "provenance": example.provenance}
    own: Row = row | {"source": clip.video.id, "source_start": clip.start, "source_end": clip.end, "frames": frames}
    taken = {*own, *TAKEN_NAMES}
    return own | {f"your {name}" if name.lower() in taken else name: fact for name, fact in example.facts.items()}


def _uniform(rows: Sequence[Row]) -> tuple[list[Row], dict[str, type]]:
    """With every column in every row, and one type in each column."""
    kinds: dict[str, type] = {}
    for name, kind in ((name, type(value)) for row in rows for name, value in row.items()):
        kinds[name] = max(kinds.get(name, kind), kind, key=[int, float, str].index)

    def cell(value: object, kind: type) -> object:
        return None if value is None else encoded(str(value)).decode() if kind is str else kind(value)

    return [{name: cell(row.get(name), kind) for name, kind in kinds.items()} for row in rows], kinds


def _beside_clips(rows: Sequence[Row]) -> dict[str, str]:
    return {
        **{row["file_name"].removesuffix("mp4") + "txt": f"{row['caption']}\n" for row in rows},
        "README.md": _card(["*.mp4", METADATA]),
        "pipeline.yaml": f"videos: .\nannotations: {METADATA}\n",
    }


def _card(patterns: Sequence[str]) -> str:
    """Without it, `datasets` would take the clips' texts for the data, and a name with "test" for a split."""
    header = yaml.safe_dump({"configs": [{"config_name": "default", "data_files": list(patterns)}]})
    return f"---\n{header}---\n\nVideo clips with captions. Each row's `provenance` says who wrote its caption.\n"


def _remove_others(step: ClipFolder, out: Path, wanted: Collection[str]) -> None:
    gone = [name for name, record in step.journal.records.items() if record and name not in wanted]
    inside = [name for name in gone if (out / name).resolve().is_relative_to(out.resolve())]
    step.set_aside_edited(inside)
    for name in inside:
        (out / name).unlink(missing_ok=True)
    step.journal.add({name: {} for name in gone})
