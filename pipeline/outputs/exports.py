"""A folder's files, kept as its catalog has them. None is replaced while it holds an edit that hasn't been taken in."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from videoprose.common.errors import examples
from videoprose.common.files import bytes_digest, content_digest, encoded, replacing_file, text_digest, write_bytes
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.inputs.source import file_stamp, opened_folder
from videoprose.pipeline.outputs import read_back
from videoprose.pipeline.outputs.catalog import EXPORTED, OWN, VERSION, WHOLE, Catalog
from videoprose.pipeline.outputs.database import as_blob, as_text
from videoprose.pipeline.outputs.facts import DUPLICATES, duplicate_groups
from videoprose.pipeline.outputs.intake import Intake
from videoprose.pipeline.outputs.subtitles import subtitle_files
from videoprose.pipeline.outputs.writers import COLUMNS, WRITERS, Added

File = tuple[bytes, bytes, str | None, str | None]  # a row of the catalog's `files`


class _KeepError(Exception):
    """The file that is there stays."""


class Exports:
    """An EXPORTED record has a video's version, and for each of its files the digests that hold no new edit.

    A digest is noted before its file is written, and beside the old one, so that no kill makes our own look edited.
    """

    def __init__(self, path: Path, catalog: Catalog, has_subtitles: bool) -> None:
        self._path, self._catalog, self._has_subtitles = path, catalog, has_subtitles
        self.unread: dict[str, tuple[str, str]] = {}  # by name, the stamp of a file that can't be read, and why

    def files(self, videos: Iterable[str] | None = None) -> Iterator[File]:
        if videos is None:
            yield from (
                row
                for batch in self._catalog.paged("SELECT * FROM files WHERE name > ? ORDER BY 1", b"")
                for row in batch
            )
        for name in (name for video in videos or () for name in self._catalog.get(EXPORTED, video).get("files", ())):
            yield from self._catalog.rows("SELECT * FROM files WHERE name = ?", as_blob(name))

    def take_edits(self, files: Iterable[File]) -> list[str]:
        """Returns the videos that were edited in them."""
        edited = []
        with opened_folder(self._path) as inside:
            for blob, video, stamp, held in files:
                now = file_stamp(name := as_text(blob), inside)
                if now != stamp and now != self.unread.get(name, [None])[0]:
                    edited += self._take(name, as_text(video), now, held)
        if edited:
            log.info("Took in your edits to %s.", examples(dict.fromkeys(edited)))
        return edited

    def edited_files(self) -> list[str]:
        """List the files that hold an edit which hasn't been taken in. It writes nothing."""
        edited = []
        for blob, video, stamp, _ in self.files():
            name = as_text(blob)
            if file_stamp(self._path / name) != stamp:
                known = self._catalog.get(EXPORTED, as_text(video))["files"][name]
                if self._found(name) not in (None, *known):
                    edited.append(name)
        return edited

    def accept(self, name: str, video: str, data: bytes) -> None:
        """Its edits are taken in, so it may be replaced. A copy keeps what no output can hold, such as styling."""
        found, record = bytes_digest(data), self._catalog.get(EXPORTED, video)
        write_bytes(self._catalog.path.with_name("edited") / found[:16] / name, data, original=self._path / name)
        self._catalog.publish({(EXPORTED, video): record | {"files": record.get("files", {}) | {name: [found]}}})
        self._catalog.make_due(video)

    def write(self) -> None:
        """Whatever is due."""
        in_the_way: list[str] = []
        for batch in self._catalog.paged("SELECT turn, video FROM due WHERE turn > ? ORDER BY 1", 0):
            in_the_way += self._write_videos({as_text(video): turn for turn, video in batch if video != as_blob(WHOLE)})
        turn = self._catalog.rows("SELECT turn FROM due WHERE video = ?", as_blob(WHOLE))
        if turn and self._catalog.count():
            added, files = self._added(), self._catalog.get(EXPORTED, WHOLE).get("files", {})
            left = [name for name in WRITERS if not self._write_whole(name, added)]
            in_the_way += (name for name in left if name not in files)
            for name in files.keys() - WRITERS.keys():  # an output that we no longer write
                if (found := self._found(name)) is not None and found in files[name]:
                    self._replace(name, None, found)
            if not left:
                self._catalog.rows("DELETE FROM due WHERE turn = ?", *turn[0], writes=True)
        if in_the_way:
            log.warning(
                "%d files in %s are not ours, so they are left as they are: %s. Move them away to get ours.",
                *(len(in_the_way), self._path, examples(in_the_way)),
            )

    def _take(self, name: str, video: str, stamp: str, held: str | None) -> list[str]:
        self.unread.pop(name, None)
        path, intake, edited = self._path / name, Intake(self._catalog, name, held), []
        try:
            data = path.read_bytes() if path.exists() else None
            if data is not None and bytes_digest(data) not in self._catalog.get(EXPORTED, video)["files"][name]:
                if (text := read_back.decoded(data)).strip():  # an empty file is an accident
                    with self._catalog.connected():
                        intake.read(text, video)
                    edited = intake.save()
                self.accept(name, video, data)
        except (ValueError, OSError) as error:
            self.unread[name] = stamp, f"{path} is left as it is, and is not kept up to date: {str(error).rstrip('.')}."
            log.warning("%s", self.unread[name][1])
            return []
        with self._catalog.transaction():
            self._catalog.make_due(video)
            self._stamp(name, stamp, intake.held)
        return edited

    def _write_videos(self, turns: dict[str, int]) -> list[str]:
        """Returns the files of someone else's that lie where ours would."""
        catalog, in_the_way = self._catalog, []
        plans: dict[str, list[tuple[str, str | None, str | None, bool]]] = {}  # a name, its text, what is there now
        noted: dict[tuple[str, str], Record] = {}
        with catalog.transaction():
            for video in turns:
                caption, held = catalog.shown(video), catalog.get(EXPORTED, video).get("files", {})
                texts = subtitle_files(caption) if caption and self._has_subtitles else {}
                files, plans[video] = dict(held), []
                for name in held | texts:
                    found, wanted = self._found(name), text_digest(texts[name]) if name in texts else None
                    if found in (None, wanted, *held.get(name, ())):
                        files[name] = _with(held.get(name, []), found, wanted)
                        plans[video].append((name, texts.get(name), found, found != wanted))
                    else:
                        turns[video] = 0  # it stays due
                        in_the_way += [name] * (name not in held)
                noted[EXPORTED, video] = {"version": caption.version, "files": files} if caption else {"files": files}
                noted |= {(VERSION, caption.version): caption.record()} if caption else {}
            catalog.publish(noted)
        stamps = {
            name: self._replace(name, text, found) if differs else file_stamp(self._path / name)
            for plan in plans.values()
            for name, text, found, differs in plan
        }
        with catalog.transaction():
            for video, plan in plans.items():
                record = noted[EXPORTED, video]
                for name, text, *_ in plan:
                    self._stamp(name, stamps[name], record.get("version") if stamps[name] else None)
                    if text is None and stamps[name]:
                        del record["files"][name]
                    elif text is not None and stamps[name]:
                        record["files"][name] = [text_digest(text)]
                noted[EXPORTED, video] = record if record.get("version") or record["files"] else {}
                catalog.rows("DELETE FROM due WHERE turn = ?", turns[video])
            catalog.publish({name: record for name, record in noted.items() if name[0] == EXPORTED})
        return in_the_way

    def _replace(self, name: str, text: str | None, found: str | None) -> str | None:
        """Returns its stamp, unless it was saved this very moment, and so is for the next command to take in."""
        if self._found(name) != found:
            return None
        if text is not None:
            write_bytes(self._path / name, encoded(text))
        else:
            (self._path / name).unlink()
            with suppress(OSError):  # it holds something else
                for folder in PurePosixPath(name).parents[:-1]:
                    (self._path / folder).rmdir()
        return file_stamp(self._path / name)

    def _write_whole(self, name: str, added: Added) -> bool:
        """Returns whether the file is now as it should be."""
        catalog, path = self._catalog, self._path / name
        stamp, found, files = file_stamp(path), self._found(name), catalog.get(EXPORTED, WHOLE).get("files", {})
        is_ours = found in (None, *files.get(name, ())) or not (self._has_subtitles or name in files)  # in a run's
        if not is_ours:
            return False
        written = hashlib.sha256()
        with suppress(_KeepError), replacing_file(path) as file:
            for data in map(encoded, WRITERS[name](catalog.captions(EXPORTED), added)):
                file.write(data)
                written.update(data)
            file.flush()
            wanted = written.hexdigest()[:32]
            catalog.publish({(EXPORTED, WHOLE): {"files": files | {name: _with(files.get(name, []), found, wanted)}}})
            if (is_saved_meanwhile := file_stamp(path) != stamp) or wanted == found:
                raise _KeepError
            stamp = file_stamp(file.name)
        if not is_saved_meanwhile:
            catalog.publish({(EXPORTED, WHOLE): {"files": files | {name: [wanted]}}})
            self._stamp(name, stamp)
        return not is_saved_meanwhile

    def _added(self) -> Added:
        added = self._catalog.get(OWN, "")
        sentences = (each for correction, _ in self._catalog.corrections() for each in correction.sentences)
        named = [*added.get("columns", ()), *(name for each in sentences for name, _ in each.cells)]
        named += (name for row in added.get("rows", ()) for name in row)
        own, observed = [name for name in dict.fromkeys(named) if name not in COLUMNS], self._catalog.observed_columns()
        duplicates = duplicate_groups(self._catalog.captions(EXPORTED)) if DUPLICATES in observed else {}
        return Added(own, added.get("rows", ()), observed, duplicates)

    def _stamp(self, name: str, stamp: str | None, version: str | None = None) -> None:
        query = "UPDATE files SET stamp = ?, version = coalesce(?, version) WHERE name = ?"
        self._catalog.rows(query, stamp, version, as_blob(name), writes=True)

    def _found(self, name: str) -> str | None:
        try:
            return content_digest(self._path / name)
        except FileNotFoundError:
            return None


def _with(held: Sequence[str], found: str | None, wanted: str | None) -> Sequence[str]:
    return held if found == wanted and found in held else [each for each in dict.fromkeys([found, wanted]) if each]
