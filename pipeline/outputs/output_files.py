"""A folder's files, kept as its catalog has them. None is replaced while it holds an edit that hasn't been taken in."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from videoprose.common.errors import examples
from videoprose.common.files import (
    bytes_digest,
    content_digest,
    digest,
    encoded,
    replacing_file,
    text_digest,
    write_bytes,
)
from videoprose.common.wording import plural
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.inputs.source import file_signature, opened_folder
from videoprose.pipeline.inputs.workbooks import WORKBOOK_SUFFIXES
from videoprose.pipeline.outputs import read_back
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.catalog import EXPORTED, OWN, VERSION, WHOLE, Catalog
from videoprose.pipeline.outputs.database import as_blob, as_text
from videoprose.pipeline.outputs.edit_import import EditImport
from videoprose.pipeline.outputs.facts import DUPLICATES, duplicate_groups
from videoprose.pipeline.outputs.redacted_words import RedactedWords
from videoprose.pipeline.outputs.subtitles import subtitle_files
from videoprose.pipeline.outputs.writers import COLUMNS, PARAGRAPHS, TABLE, WRITERS, ExtraColumns

COPIES = "edited"  # in the work folder: each file as a person saved it
PARAGRAPHS_NOTED = 3  # of a video. A later release may build them otherwise, and must still know them for ours


class OutputFile(NamedTuple):
    name: str  # its path inside the folder
    video: str  # or WHOLE
    signature: str | None  # its size and time, when it was last known to hold no new edit
    version: str | None  # that it showed then


class Unreadable(NamedTuple):
    signature: str
    message: str


class _PlannedFile(NamedTuple):
    name: str
    text: str | None  # None if it is to be removed
    found: str | None  # the digest of what is there now


class _UnchangedError(Exception):
    """The file that is there stays."""


class OutputFiles:
    """An EXPORTED record has a video's version, and for each of its files the digests that hold no new edit.

    A digest is noted before its file is written, and beside the old one, so that no kill makes our own look edited.
    """

    def __init__(self, path: Path, catalog: Catalog, has_subtitles: bool) -> None:
        self._path, self._catalog, self._has_subtitles = path, catalog, has_subtitles
        self.unreadable: dict[str, Unreadable] = {}  # by name
        self.lacking: set[str] = set()  # the names of those that were saved without earlier edits, for the viewer

    def files(self, videos: Iterable[str] | None = None) -> Iterator[OutputFile]:
        """Yield the files of these videos, or all."""
        if videos is None:
            batches = self._catalog.paged("SELECT * FROM files WHERE name > ? ORDER BY 1", b"")
        else:
            names = (name for video in videos for name in self._catalog.get(EXPORTED, video).get("files", ()))
            batches = (self._catalog.rows("SELECT * FROM files WHERE name = ?", as_blob(name)) for name in names)
        for batch in batches:
            yield from (OutputFile(as_text(name), as_text(video), *rest) for name, video, *rest in batch)

    def take_edits(self, files: Iterable[OutputFile]) -> None:
        """Take in the edits to whichever of these files have been saved since."""
        with opened_folder(self._path) as inside:
            for file in files:
                signature = file_signature(file.name, inside)
                is_known_unreadable = file.name in self.unreadable and self.unreadable[file.name].signature == signature
                if signature != file.signature and not is_known_unreadable:
                    self._take_file(file, signature)

    def edited_files(self) -> list[str]:
        """List the files that hold an edit which hasn't been taken in. It writes nothing."""
        touched = (file for file in self.files() if file_signature(self._path / file.name) != file.signature)
        return [file.name for file in touched if self._digest(file.name) not in (None, *self._known_digests(file))]

    def unread_workbooks(self) -> list[Path]:
        """List the workbooks, such as `captions.xlsx`, that were saved later than any edit of their table.

        A spreadsheet urges its own format on people, who then believe that they have saved their review.
        """
        unread = []
        for table in (TABLE, PARAGRAPHS):
            workbooks = ((self._path / table).with_suffix(suffix) for suffix in (*WORKBOOK_SUFFIXES, ".numbers"))
            for workbook in filter(Path.exists, workbooks):
                copies = self._catalog.path.with_name(COPIES).glob(f"*/{table}")
                if all(copy.stat().st_mtime < workbook.stat().st_mtime for copy in copies):
                    unread.append(workbook)
        return unread

    def accept(self, name: str, video: str, data: bytes) -> Path:
        """Let a file be replaced, whose edits are taken in. Returns a copy, which keeps what no output can hold."""
        found, record = bytes_digest(data), self._catalog.get(EXPORTED, video)
        copy = self._catalog.path.with_name(COPIES) / found[:16] / name
        if read_back.encoding_of(data) == "utf-16":  # in which a redacted word wouldn't be found
            data = data.decode("utf-16", errors="replace").encode("utf-8-sig")
        write_bytes(copy, RedactedWords.of(self._catalog).removed_from_bytes(data), original=self._path / name)
        with suppress(FileNotFoundError):  # `unread_workbooks` asks when it was saved
            saved = (self._path / name).stat()
            os.utime(copy, ns=(saved.st_atime_ns, saved.st_mtime_ns))
        self._catalog.publish({(EXPORTED, video): record | {"files": record.get("files", {}) | {name: [found]}}})
        self._catalog.make_due(video)
        return copy

    def write(self, on_written: Callable[[Sequence[Caption]], None]) -> None:
        """Write whatever is due. `on_written` is given each batch of captions before they count as done."""
        in_the_way: list[str] = []
        for batch in self._catalog.paged("SELECT turn, video FROM due WHERE turn > ? ORDER BY 1", 0):
            turns = {as_text(video): turn for turn, video in batch if as_text(video) != WHOLE}
            in_the_way += self._write_videos(turns, on_written)
        in_the_way += self._write_whole_files()
        if in_the_way:
            log.warning(
                "Did not overwrite %s in %s that videoprose did not write: %s. To replace a file, move it away.",
                *(plural(len(in_the_way), "file"), self._path, examples(in_the_way)),
            )

    def _take_file(self, file: OutputFile, signature: str) -> None:
        self.unreadable.pop(file.name, None)
        path = self._path / file.name
        try:
            data = path.read_bytes() if path.exists() else None
            if data is not None and bytes_digest(data) not in self._known_digests(file):
                self._import_edits(file, data)
        except (ValueError, OSError) as error:
            message = f"{path} is left as it is, and is not kept up to date: {str(error).rstrip('.')}."
            self.unreadable[file.name] = Unreadable(signature, message)
            log.warning("%s", message)
            return
        with self._catalog.transaction():
            self._catalog.make_due(file.video)
            self._note_signature(file.name, signature)

    def _import_edits(self, file: OutputFile, data: bytes) -> None:
        edits = EditImport(self._catalog, file.name, file.version)
        text = RedactedWords.of(self._catalog).removed_from(read_back.decoded(data))
        if text.strip():  # an empty file is an accident
            with self._catalog.connected():
                edits.read(text, file.video)
        videos = edits.save()
        copy = self.accept(file.name, file.video, data)
        if edits.lacking:
            self.lacking.add(file.name)
        if edits.unapplied:
            unapplied = examples(dict.fromkeys(edits.unapplied))
            log.warning("Some changes to %s can't be applied: %s. Your file is kept as %s.", file.name, unapplied, copy)
        if videos:
            log.info("Imported your edits to %s, from %s.", examples(dict.fromkeys(videos)), file.name)
        elif not edits.unapplied:
            log.info(
                "%s was changed but holds no new edit, so it is rewritten. Your file is kept as %s.", file.name, copy
            )

    def _write_videos(self, turns: dict[str, int], on_written: Callable[[Sequence[Caption]], None]) -> list[str]:
        """Write these videos' own files. Returns the files of someone else's that lie where ours would."""
        catalog, in_the_way = self._catalog, []
        captions: list[Caption] = []
        plans: dict[str, list[_PlannedFile]] = {}
        records: dict[str, Record] = {}  # EXPORTED
        with catalog.transaction():
            versions = {}
            for video in turns:
                caption, before = catalog.corrected(video), catalog.get(EXPORTED, video)
                known = before.get("files", {})
                texts = subtitle_files(caption) if caption and self._has_subtitles else {}
                plans[video], records[video] = [], {"files": dict(known)}
                for name in known | texts:
                    found, wanted = self._digest(name), text_digest(texts[name]) if name in texts else None
                    if found in (None, wanted, *known.get(name, ())):
                        records[video]["files"][name] = _old_and_new(known.get(name, []), found, wanted)
                        plans[video].append(_PlannedFile(name, texts.get(name), found))
                    else:
                        turns[video] = 0  # it stays due
                        in_the_way += [] if name in known else [name]
                if caption:
                    captions.append(caption)
                    paragraphs = dict.fromkeys([digest(caption.paragraph.split()), *before.get("paragraphs", ())])
                    records[video] |= {"version": caption.version, "paragraphs": [*paragraphs][:PARAGRAPHS_NOTED]}
                    if caption.revision:
                        versions[VERSION, caption.version] = catalog.version_record(caption)
            catalog.publish(versions | {(EXPORTED, video): record for video, record in records.items()})
        signatures = {file.name: self._replace(file) for plan in plans.values() for file in plan}
        on_written(captions)
        with catalog.transaction():
            for video, record in records.items():
                for name, text, _ in plans[video]:
                    self._note_signature(name, signatures[name], record.get("version") if signatures[name] else None)
                    if signatures[name] and text is None:
                        del record["files"][name]
                    elif signatures[name] and text is not None:
                        record["files"][name] = [text_digest(text)]
                catalog.rows("DELETE FROM due WHERE turn = ?", turns[video])
            kept = {
                video: record if "version" in record or record["files"] else {} for video, record in records.items()
            }
            catalog.publish({(EXPORTED, video): record for video, record in kept.items()})
        return in_the_way

    def _replace(self, file: _PlannedFile) -> str | None:
        """Write or remove a file. Returns its signature, or None if a person has saved it this very moment."""
        path = self._path / file.name
        if file.found == (None if file.text is None else text_digest(file.text)):
            signature = file_signature(path)  # first, so that it can't be that of a later save
            return signature if self._digest(file.name) == file.found else None
        if self._digest(file.name) != file.found:
            return None
        if file.text is not None:
            write_bytes(path, encoded(file.text))
        else:
            path.unlink()
            with suppress(OSError):  # it holds something else
                for folder in PurePosixPath(file.name).parents[:-1]:
                    (self._path / folder).rmdir()
        return file_signature(path)

    def _write_whole_files(self) -> list[str]:
        """Write the files that hold every video, if they are due. Returns those of someone else's that are there."""
        turn = self._catalog.rows("SELECT turn FROM due WHERE video = ?", as_blob(WHOLE))
        if not (turn and self._catalog.count()):
            return []
        extra, known = self._extra_columns(), self._catalog.get(EXPORTED, WHOLE).get("files", {})
        with self._catalog.connected():
            unwritten = [name for name in WRITERS if not self._write_whole_file(name, extra)]
        for name in known.keys() - WRITERS.keys():  # an output that we no longer write
            found = self._digest(name)
            if found is not None and found in known[name]:
                self._replace(_PlannedFile(name, None, found))
        if not unwritten:
            self._catalog.rows("DELETE FROM due WHERE turn = ?", *turn[0], writes=True)
        return [name for name in unwritten if name not in known]

    def _write_whole_file(self, name: str, extra: ExtraColumns) -> bool:
        """Write one file that holds every video. Returns whether it is now as it should be."""
        catalog, path = self._catalog, self._path / name
        signature, found, known = (
            file_signature(path),
            self._digest(name),
            catalog.get(EXPORTED, WHOLE).get("files", {}),
        )
        is_new_in_a_run = not self._has_subtitles and name not in known  # where nobody else keeps files
        if found not in (None, *known.get(name, ())) and not is_new_in_a_run:
            return False
        written = hashlib.sha256()
        with suppress(_UnchangedError), replacing_file(path) as file:
            for data in map(encoded, WRITERS[name](catalog.exported_captions(), extra)):
                file.write(data)
                written.update(data)
            file.flush()
            wanted = written.hexdigest()[:32]
            digests = _old_and_new(known.get(name, []), found, wanted)
            catalog.publish({(EXPORTED, WHOLE): {"files": known | {name: digests}}})
            is_saved_meanwhile = file_signature(path) != signature
            if is_saved_meanwhile or wanted == found:
                raise _UnchangedError
            signature = file_signature(file.name)
        if not is_saved_meanwhile:
            catalog.publish({(EXPORTED, WHOLE): {"files": known | {name: [wanted]}}})
            self._note_signature(name, signature)
        return not is_saved_meanwhile

    def _extra_columns(self) -> ExtraColumns:
        waiting_rows, observed = self._catalog.get(OWN, "").get("rows", ()), self._catalog.moments.observed_columns()
        names = [*self._catalog.own_columns(), *(name for row in waiting_rows for name, cell in row.items() if cell)]
        own = [name for name in dict.fromkeys(names) if name not in COLUMNS]
        duplicates = duplicate_groups(self._catalog.exported_captions()) if DUPLICATES in observed else {}
        return ExtraColumns(own, waiting_rows, observed, duplicates)

    def _note_signature(self, name: str, signature: str | None, version: str | None = None) -> None:
        query = "UPDATE files SET signature = ?, version = coalesce(?, version) WHERE name = ?"
        self._catalog.rows(query, signature, version, as_blob(name), writes=True)

    def _known_digests(self, file: OutputFile) -> list[str]:
        return list(self._catalog.get(EXPORTED, file.video)["files"][file.name])

    def _digest(self, name: str) -> str | None:
        try:
            return content_digest(self._path / name)
        except FileNotFoundError:
            return None


def _old_and_new(known: Sequence[str], found: str | None, wanted: str | None) -> Sequence[str]:
    """Return the digests to note before a file is written."""
    if found == wanted and found in known:
        return known
    return [each for each in dict.fromkeys([found, wanted]) if each]
