"""Edits that a person made in an exported dataset. They become corrections in the folder that it was exported from."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from videoprose.common.errors import UserError, check_format_version, examples
from videoprose.common.files import content_digest, read_json, read_text, write_bytes, write_text
from videoprose.models.text.prose import without_code_fences
from videoprose.pipeline.dataset.cutter import WORK
from videoprose.pipeline.dataset.metadata import METADATA, OF_THE_CLIP, Row
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.inputs.values import parse_seconds
from videoprose.pipeline.migrations import datasets as migration
from videoprose.pipeline.outputs.caption import Sentence
from videoprose.pipeline.outputs.caption_folder import CaptionFolder
from videoprose.pipeline.outputs.facts import is_computed, with_typed_value
from videoprose.pipeline.outputs.own_files import OwnFiles

FORMAT_VERSION = 1  # of ROWS
ROWS, TEXTS = "rows.json", "texts.jsonl"
TIMES = {"source_start": "start", "source_end": "end"}


class ExportedRow(NamedTuple):
    """A row as we wrote it, and the sentence that it was made from."""

    row: Row
    video: str
    content: str  # the name under which that video's edits are kept
    sentence: Sentence

    @classmethod
    def from_record(cls, record: Sequence[Any]) -> "ExportedRow":
        row, video, content, sentence = record
        return cls(row, video, content, Sentence.from_record(sentence))


class DatasetEdits:
    def __init__(self, out: Path, folder: CaptionFolder) -> None:
        self._out, self._folder, self._path = out, folder, out / WORK / ROWS
        if self._path.exists():
            stored = read_json(self._path)
            check_format_version(stored.get("format_version"), FORMAT_VERSION, self._path)
            records = stored["rows"]
        else:
            records = migration.exported_rows(out, folder.catalog)
        # By file name. There are several after an export that didn't finish: each that the files may hold.
        self._exported: dict[str, list[ExportedRow]] = {}
        for exported in map(ExportedRow.from_record, records):
            self._exported.setdefault(exported.row["file_name"], []).append(exported)
        self._unapplied: list[str] = []

    def take_in(self) -> None:
        """Record the edits to `metadata.jsonl` and the `.txt` files as corrections, so that both may be written anew.

        Raises UserError if one of them can't be read. A copy of each edited file is kept.
        """
        edited_texts = dict(self._edited_texts())
        changes = [(name, {"caption": text}, self._text_path(name)) for name, text in edited_texts.items()]
        changes += ((name, cells, self._out / METADATA) for name, cells in self._edited_rows())
        sentences = [self._edited_sentence(*change) for change in changes]  # all are read before any counts
        taken_in = []
        for (name, cells, _), sentence in zip(changes, sentences, strict=True):
            exported = self._exported[name][-1]
            if self._folder.catalog.content_of(exported.video) != exported.content:
                self._unapplied.append(f"the edit to {name}, whose video is no longer in the captions")
            elif sentence != exported.sentence:
                self._folder.correct(exported.video, exported.sentence, sentence)
                taken_in.append(exported._replace(row=exported.row | cells, sentence=sentence))
        for path in {path for _, _, path in changes}:
            self._keep_copy(path)
        OwnFiles(self._out / WORK / TEXTS).allow_replacing(map(self._text_path, edited_texts))
        if taken_in:
            for exported in taken_in:  # so that they don't count again, if this export stops before it writes
                self._exported[exported.row["file_name"]].append(exported)
            self._note(self._noted_rows())
            names = examples(dict.fromkeys(each.row["file_name"] for each in taken_in))
            log.info("Imported your edits to %s in %s as corrections to %s.", names, self._out, self._folder.path)
        if self._unapplied:
            log.warning(
                "%d of your changes in %s can't be applied: %s. Your files are kept in %s. To leave a clip out for "
                'good, set its "checked" to "rejected".',
                *(len(self._unapplied), self._out, examples(self._unapplied), self._out / WORK / "edited"),
            )

    @contextmanager
    def replacing(self, rows: Sequence[ExportedRow]) -> Iterator[None]:
        """Note the rows that are written inside this block. No kill can then make our own files look edited."""
        self._note([*self._noted_rows(), *rows])
        yield
        self._note(rows)

    def _noted_rows(self) -> list[ExportedRow]:
        return [each for versions in self._exported.values() for each in versions]

    def _note(self, rows: Sequence[ExportedRow]) -> None:
        write_text(self._path, json.dumps({"format_version": FORMAT_VERSION, "rows": rows}))

    def _text_path(self, name: str) -> Path:
        return (self._out / name).with_suffix(".txt")

    def _edited_texts(self) -> Iterator[tuple[str, str]]:
        for name, versions in self._exported.items():
            if self._text_path(name).is_file():
                text = read_text(self._text_path(name)).strip()
                if all(text != each.row["caption"].strip() for each in versions):
                    yield name, text

    def _edited_rows(self) -> Iterator[tuple[str, Row]]:
        """Yield the file name of each row of `metadata.jsonl` that was changed, with the cells that were."""
        if not (self._exported and (self._out / METADATA).exists()):
            return
        rows = _read_metadata(self._out / METADATA)
        listed = {row.get("file_name") for row in rows}
        # An export that was killed may not have listed the rows that it had noted, but then it had no texts for them.
        missing = [name for name in self._exported if name not in listed and self._text_path(name).exists()]
        self._unapplied += (f"the removal of {name}" for name in missing)
        for row in rows:
            versions = self._exported.get(str(row.get("file_name")))
            if versions is None:
                self._unapplied.append(f"the new row {row.get('file_name')}")
                continue
            cells = {name: cell for name, cell in row.items() if all(cell != each.row.get(name) for each in versions)}
            if cells:
                yield row["file_name"], cells
        if self._unapplied:
            self._keep_copy(self._out / METADATA)

    def _edited_sentence(self, name: str, cells: Mapping[str, Any], path: Path) -> Sentence:
        exported = self._exported[name][-1]
        sentence = exported.sentence
        trigger = exported.row["caption"].removesuffix(sentence.text).removesuffix(without_code_fences(sentence.text))
        for column, cell in cells.items():
            text = cell if isinstance(cell, str) else "" if cell is None else json.dumps(cell)
            try:
                if column == "caption":
                    words = text.removeprefix(trigger).strip()
                    if not words:
                        raise ValueError('it is empty. To leave the clip out, set its "checked" to "rejected"')
                    sentence = sentence._replace(text=words)
                elif column in TIMES:
                    sentence = sentence._replace(**{TIMES[column]: parse_seconds(text)})  # type: ignore[arg-type]
                elif column in OF_THE_CLIP or is_computed(column):
                    self._unapplied.append(f"the {column} of {name}")
                else:
                    is_question = self._folder.catalog.moments.has_column(exported.video, column)
                    sentence = with_typed_value(sentence, column.removeprefix("your "), text, is_question)
            except ValueError as error:
                raise UserError(f"{path}: the {column} of {name} can't be imported: {error}.") from error
        return sentence

    def _keep_copy(self, path: Path) -> None:
        write_bytes(self._out / WORK / "edited" / content_digest(path)[:16] / path.name, path.read_bytes(), path)


def _read_metadata(path: Path) -> list[Row]:
    rows = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        try:
            rows += [dict(json.loads(line))] if line.strip() else []
        except (ValueError, TypeError) as error:
            raise UserError(
                f"{path}, line {number}, is not a JSON object, so its edits can't be imported. Fix that line, or "
                "delete the file to get a new one."
            ) from error
    return rows
