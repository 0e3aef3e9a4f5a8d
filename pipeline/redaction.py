"""`pipeline redact`: removing words from a folder of captions, its history and its models' stored answers included."""

import html
import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from videoprose.common.errors import UsageError, UserError
from videoprose.common.files import encoded, read_json, replacing_file, write_bytes, write_json
from videoprose.pipeline.engine.journal import Record, as_lines, entries
from videoprose.pipeline.engine.runner import only_run_in
from videoprose.pipeline.inputs.text_lines import text_lines
from videoprose.pipeline.outputs import report_page
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.caption_folder import CAPTIONS_STAGE, EVALUATE_STAGE, CaptionFolder
from videoprose.pipeline.outputs.catalog import CORRECTIONS, EDITS, LACKING, OWN, PUBLISHED, SAVED, VERSION
from videoprose.pipeline.outputs.edits import CELL, PREDICTED, TEXT, Edit
from videoprose.pipeline.outputs.output_files import COPIES
from videoprose.pipeline.outputs.redacted_words import RedactedWord, RedactedWords, tokens_of
from videoprose.pipeline.outputs.writers import RESULTS
from videoprose.pipeline.search.library import Library
from videoprose.pipeline.settings import last_run
from videoprose.pipeline.stages.layout import METRICS

TEXT_SUFFIXES = (".json", ".jsonl", ".html", ".csv", ".srt", ".vtt", ".txt")
# What stands under these keys of a record is a name or a code, which would stop working if it changed.
IDENTIFIERS = frozenset(
    [
        *("id", "video", "key", "file", "root", "now", "fingerprint", "info", "stamp", "part", "language", "shots"),
        *("camera", "clock_start"),
    ]
)
WORDED_SETTINGS = ("context", "questions", "fields", "prompt")  # the others are paths, names and numbers
_ENCODED_DATA = re.compile(r"[\w+/=:;,-]{200,}", re.ASCII)
_PLAIN_WORDS = re.compile(r"[\w\[(*][^\"\\<>&,;|\t\n]*")  # which need no escape in a table, JSON or subtitles


class Redacted(NamedTuple):
    cleared: int  # files
    still_holding: list[Path]


def redact(library: Library, phrases: Sequence[str], replacement: str) -> Redacted:
    """Replace each phrase wherever the folder has it, and keep it out from now on. After a kill, run it again."""
    folder = library.folder
    scrubber = Scrubber(folder, phrases, replacement)
    if folder.is_read_only:
        raise UserError(f"{folder.path} is read-only. Make it writable, or use a copy of it.")
    with only_run_in(library.run_folder), folder.writing:
        folder.require_edits()
        holding = [path for path in _text_files(library) if scrubber.is_in_file(path)]
        outputs = {folder.path / file.name for file in folder.files.files()}  # which are written anew below
        known = RedactedWords.of(folder.catalog)
        new = [RedactedWord.of(phrase, replacement) for phrase in phrases if not known.has(phrase)]
        with folder.catalog.transaction():  # which keeps a viewer from appending meanwhile
            folder.catalog.publish(RedactedWords(new).records())
            for path in holding:
                if path not in outputs and path != folder.report:
                    scrubber.scrub_file(path)
        folder.catalog.delete()
        folder.catalog.catch_up()
        if folder.report in holding:
            report_page.reword(folder.report, list(folder.catalog.captions()))
        folder.write()
        still_holding = [path for path in _text_files(library) if scrubber.is_in_file(path)]
        still_holding += filter(scrubber.is_in_file, _other_files(folder))
    return Redacted(len(set(holding) - set(still_holding)), still_holding)


def _text_files(library: Library) -> Iterator[Path]:
    """Yield the files that may hold captions. A bundle, and a run's annotations, are the user's own."""
    roots = [library.path]
    if library.folder.of_run:
        stages = ("02_features", CAPTIONS_STAGE, EVALUATE_STAGE)
        roots = [folder / stage for folder in (library.run_folder, library.shared_folder) for stage in stages]
        yield from library.run_folder.glob(last_run.FILE)
    for root in dict.fromkeys(roots):
        for parent, folders, names in os.walk(root):
            if Path(parent).is_relative_to(library.folder.work):
                folders[:] = [name for name in folders if name != ".frames" and not _is_bundle(Path(parent, name))]
            yield from (Path(parent, name) for name in names if name.endswith(TEXT_SUFFIXES))


def _other_files(folder: CaptionFolder) -> Iterator[Path]:
    """Yield the user's files of the kinds that we never write, such as a workbook or an editor's backup."""
    for parent, folders, names in os.walk(folder.path):
        folders[:] = [name for name in folders if Path(parent, name) != folder.work]
        yield from filter(Path.is_file, (Path(parent, name) for name in names if not name.endswith(TEXT_SUFFIXES)))


def _is_bundle(folder: Path) -> bool:
    return (folder / "model.json").is_file()


class Scrubber:
    """Finds and replaces the phrases in each kind of file."""

    def __init__(self, folder: CaptionFolder, phrases: Sequence[str], replacement: str) -> None:
        for phrase in phrases:
            if not tokens_of(phrase):
                raise UsageError(f"{phrase!r} has no letter or digit. Name the word to remove.")
        self._folder, self._words = folder, RedactedWords([RedactedWord.of(each, replacement) for each in phrases])
        self._first_tokens = [tokens_of(each)[0] for each in phrases]
        if not _PLAIN_WORDS.fullmatch(replacement):
            raise UsageError("--with takes a few plain words, without quotes, commas or angle brackets.")
        if self._words.is_in(replacement):
            raise UsageError(f"{replacement!r} holds a word that is to be removed. Choose another with --with.")

    def is_in_file(self, path: Path) -> bool:
        if path.suffix == ".jsonl":  # a journal, which a crash may have left with a hole of zeros at any place
            with path.open(encoding="utf-8", errors="replace") as lines:
                return any(map(self._is_in_line, lines))
        return any(map(self._is_in_line, text_lines(path)))

    def scrub_file(self, path: Path) -> None:
        """Remove the phrases from a file, unless it is no part of our work, such as the user's own notes."""
        is_published = path.is_relative_to(self._folder.path) and not self._folder.of_run
        if path.is_relative_to(self._folder.work / COPIES):
            self._scrub_copy(path)
        elif path.name in (
            "sample.html",
            "report.html",
            "summary.html",
        ):  # which their commands make again
            path.unlink()
        elif is_published and not path.is_relative_to(self._folder.work):
            return
        elif path.suffix == ".jsonl":
            self._scrub_journal(path)
        elif path.name in (RESULTS, METRICS):
            write_json(path, self._scrubbed(read_json(path)))
        elif path.suffix == ".json":
            write_json(path, self._scrubbed_settings(read_json(path)))

    def _is_in_line(self, text: str) -> bool:
        if "\\" in text or "&" in text:
            text = html.unescape(_without_json_escapes(text))
        if text.isascii() and not any(token in text.lower() for token in self._first_tokens):  # a quick no
            return False
        return self._words.is_in(_ENCODED_DATA.sub(" ", text))

    def _scrub_copy(self, path: Path) -> None:
        """Scrub a copy of a saved file. Nothing reads it, so it is deleted if an escaped form of the word remains."""
        write_bytes(path, self._words.removed_from_bytes(path.read_bytes()))
        if self.is_in_file(path):
            path.unlink()

    def _scrub_journal(self, path: Path) -> None:
        """Rewrite a journal. Lines keep their order and their keys, so that finished work stays finished."""
        with path.open("rb") as old, replacing_file(path) as new:
            for line in old:
                if not (self._is_in_line(line.decode(errors="replace")) and line.startswith(b"[")):
                    new.write(line)
                    continue
                for key, record in entries([line]):
                    new.write(encoded(as_lines({key: self._scrubbed_record(path, key, record)})))

    def _scrubbed_record(self, journal: Path, key: str, record: Record) -> Record:
        if journal == self._folder.work / CORRECTIONS:
            kind = EDITS
        elif journal == self._folder.work / PUBLISHED:
            kind = key.partition("/")[0]
        else:
            return dict(self._scrubbed(record))
        if kind == EDITS:
            return record | {"edits": [self._scrubbed_edit(Edit(*each)) for each in record["edits"]]}
        if kind == VERSION and "predicted" not in record:
            return self._words.removed_from_caption(Caption.from_record(record)).record()
        if kind in (OWN, LACKING):
            return dict(self._scrubbed(record))
        return {} if kind == SAVED else record  # the next save of that file then counts as its first

    def _scrubbed_edit(self, edit: Edit) -> Edit:
        if edit.field == PREDICTED:
            text, *others = edit.value
            return edit._replace(value=[self._scrubbed(text), *others])
        if edit.field.startswith(CELL):
            return edit._replace(
                field=CELL + self._scrubbed(edit.field.removeprefix(CELL)), value=self._scrubbed(edit.value)
            )
        return edit._replace(value=self._scrubbed(edit.value)) if edit.field == TEXT else edit

    def _scrubbed(self, value: Any, key: str = "") -> Any:
        """Scrub every text in a JSON value, but for identifiers and encoded data."""
        if key in IDENTIFIERS:
            return value
        if key == "cells" and isinstance(value, dict):  # the user named these, so none is an identifier
            return {self._scrubbed(name): self._scrubbed(each) for name, each in value.items()}
        if isinstance(value, dict):
            # A key with a space in it is a question or a person's column, and none of our own.
            return {
                self._scrubbed(name) if " " in name else name: self._scrubbed(each, name)
                for name, each in value.items()
            }
        if isinstance(value, list):
            return [self._scrubbed(each) for each in value]
        if key == "insight":  # JSON inside a text
            return json.dumps(self._scrubbed(json.loads(value)))
        if isinstance(value, str) and not _ENCODED_DATA.fullmatch(value):
            return self._words.removed_from(value)
        return value

    def _scrubbed_settings(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {
            name: self._scrubbed(each) if name.endswith(WORDED_SETTINGS) else self._scrubbed_settings(each)
            for name, each in value.items()
        }


def _without_json_escapes(text: str) -> str:
    """Decode `\\u00e9`, and put a space for the likes of `\\n`, at any depth of JSON inside JSON."""
    text = re.sub(r"\\+u([0-9a-fA-F]{4})", lambda found: chr(int(found[1], 16)), text)
    return re.sub(r"\\+[nrt]", " ", text)
