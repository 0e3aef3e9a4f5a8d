"""Text files that we write where people keep their own. One that we didn't write, or that was edited, is left alone."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from videoprose.common.errors import examples
from videoprose.common.files import content_digest, text_digest, write_text
from videoprose.common.wording import plural
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.journal import Journal


class OwnFiles:
    """Its journal has, for each file, the digests of the contents that may be replaced."""

    def __init__(self, journal: Path) -> None:
        self._journal, self._here = Journal(journal), journal.parent.resolve()

    def __contains__(self, path: Path) -> bool:
        """Whether we wrote a file at this path, and one is still there."""
        return self._name(path) in self._journal.records and path.exists()

    def write(self, texts: Mapping[Path, str | None], removes_others: bool = False) -> None:
        """Write these files, or remove those whose text is None. `removes_others` removes the rest of ours too."""
        wanted: dict[str, str | None] = dict.fromkeys(self._journal.records if removes_others else ())
        wanted |= {self._name(path): text for path, text in texts.items()}
        due, left_alone = {}, []
        for name, text in wanted.items():
            path, ours = self._path(name), self._journal.records.get(name, {}).get("digests", [])
            found = content_digest(path) if path.exists() else None
            new = None if text is None else text_digest(text)
            if path.is_symlink() or found not in (None, *ours):
                if text is not None:
                    left_alone.append(path.name)
            elif found != new:
                due[name] = {"digests": [each for each in (found, new) if each]}
        if due:
            self._journal.add(due)  # first, and with the old digest, so that no kill makes ours look like another's
        for name in due:
            text = wanted[name]
            if text is None:
                self._path(name).unlink()
            else:
                write_text(self._path(name), text)
        if left_alone:
            message = "Did not overwrite %s that someone else wrote or changed: %s. To replace a file, move it away."
            log.warning(message, plural(len(left_alone), "file"), examples(left_alone))

    def allow_replacing(self, paths: Iterable[Path]) -> None:
        """Count these files as ours again, as they are now. For those whose edits have been taken in."""
        records = {self._name(path): {"digests": [content_digest(path)]} for path in paths}
        if records:
            self._journal.add(records)

    def _name(self, path: Path) -> str:
        return os.path.relpath(path.parent.resolve() / path.name, self._here)

    def _path(self, name: str) -> Path:
        return Path(os.path.normpath(self._here / name))
