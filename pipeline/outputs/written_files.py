"""Which of a folder's files are as we wrote them, and replacing them so that no edit goes unseen."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath

from videoprose.common.errors import check_format_version
from videoprose.common.files import content_digest, text_digest, write_bytes, write_text
from videoprose.pipeline.engine.journal import Journal, Record

FORMAT_VERSION = 2
JOURNAL = "written.jsonl"


class WrittenFiles:
    def __init__(self, path: Path, work: Path) -> None:
        self.path, self._work = path, work
        self._journal = Journal(work / JOURNAL)  # by file: the digests that hold no new edit, and any notes
        self._found: dict[str, str] = {}
        for version in {record.get("format_version", FORMAT_VERSION) for record in self._journal.records.values()}:
            check_format_version(version, FORMAT_VERSION, self._journal.path)

    def notes(self, name: str) -> Record:
        return self._journal.records.get(name, {})

    def others(self, names: Iterable[str]) -> list[str]:
        """Those that are there, though we have never written them, or have removed ours."""
        return [name for name in names if not self.notes(name).get("digests") and os.path.lexists(self.path / name)]

    def is_ours(self, name: str) -> bool:
        return self._digest(name) in set(self.notes(name).get("digests", ())) - {None}

    def are_untouched(self) -> bool:
        """None is edited or missing."""
        return bool(ours := self._ours()) and all(map(self.is_ours, ours))

    def look(self, more: Iterable[str]) -> list[str]:
        """Those that someone else has written, of ours and these `more`."""
        self._found = {name: digest for name in {*self._ours(), *more} if (digest := self._digest(name))}
        return sorted(name for name, found in self._found.items() if found not in self.notes(name).get("digests", ()))

    def replace(
        self,
        texts: Mapping[str, str],
        left: set[str],
        notes: Mapping[str, Record],
        notes_once_written: Mapping[str, Record],
    ) -> None:
        """Makes `texts` the folder's only files of ours, but for those `left` as they are. It follows a `look`."""
        digests = {name: text_digest(text) for name, text in texts.items() if name not in left}
        outdated = [name for name in {**digests, **self._found} if self._found.get(name) != digests.get(name)]
        outdated = [name for name in outdated if name not in left]
        for name in outdated:
            self._keep_if_edited(name)
        # Noted first, and beside the old one, so that no kill makes our own file look edited.
        self._note({name: [self._found.get(name), digests.get(name)] for name in outdated}, notes)
        done = {*digests, *outdated}
        for name in outdated:
            if self._digest(name) != self._found.get(name):
                done.remove(name)  # saved this very moment, and so for the next command to take in
            elif name in texts:
                write_text(self.path / name, texts[name])
            else:
                self._remove(name)
        self._note({name: [digests.get(name)] for name in sorted(done)}, notes_once_written)
        self._journal.keep_only(list(self._journal.records))

    def accept(self, names: Iterable[str], notes: Mapping[str, Record]) -> None:
        """Their edits are taken in, so they may be replaced. It follows a `look`."""
        for name in (names := list(names)):
            self._keep_if_edited(name)
        self._note({name: [self._found.get(name)] for name in names}, notes)

    def _ours(self) -> list[str]:
        return [name for name, record in self._journal.records.items() if record["digests"]]

    def _keep_if_edited(self, name: str) -> None:
        if (found := self._found.get(name)) and found not in self.notes(name).get("digests", ()):
            file = self.path / name
            write_bytes(self._work / "edited" / found[:16] / name, file.read_bytes(), original=file)

    def _note(self, digests: Mapping[str, list[str | None]], notes: Mapping[str, Record]) -> None:
        records = {
            name: {**self.notes(name), **notes.get(name, {}), "format_version": FORMAT_VERSION}
            | {"digests": list(filter(None, ours))}
            for name, ours in digests.items()
        }
        if changed := {name: record for name, record in records.items() if record != self.notes(name)}:
            self._journal.add(changed)

    def _digest(self, name: str) -> str | None:
        return content_digest(self.path / name) if (self.path / name).is_file() else None

    def _remove(self, name: str) -> None:
        (self.path / name).unlink()
        with suppress(OSError):  # it holds something else
            for folder in PurePosixPath(name).parents[:-1]:
                (self.path / folder).rmdir()
