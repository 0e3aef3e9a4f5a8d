"""Text files that we write where people keep their own. One that we didn't write, or that was edited, is left alone."""

import os
from collections.abc import Mapping
from pathlib import Path

from videoprose.common.errors import examples
from videoprose.common.files import content_digest, text_digest, write_text
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.journal import Journal


class OwnFiles:
    def __init__(self, journal: Path) -> None:
        self._journal, self._here = Journal(journal), journal.parent.resolve()

    def write(self, texts: Mapping[Path, str], removes_others: bool = False) -> None:
        wanted: dict[str, str | None] = dict.fromkeys(self._journal.records if removes_others else ())
        wanted |= {os.path.relpath(path.parent.resolve() / path.name, self._here): text for path, text in texts.items()}
        due, left = {}, []
        for name, text in wanted.items():
            path, held = self._path(name), self._journal.records.get(name, {}).get("digests", [])
            found = content_digest(path) if path.exists() else None
            if path.is_symlink() or found not in (None, *held):
                left += [path.name] * (text is not None)
            elif found != (new := None if text is None else text_digest(text)):
                due[name] = {"digests": list(filter(None, [found, new]))}
        if due:
            self._journal.add(due)  # first, and with the old digest, so that no kill makes ours look like another's
        for name in due:
            if (text := wanted[name]) is None:
                self._path(name).unlink()
            else:
                write_text(self._path(name), text)
        if left:
            said = "%d files are not as we wrote them, so they are left alone: %s. Move them away to get ours."
            log.warning(said, len(left), examples(left))

    def _path(self, name: str) -> Path:
        return Path(os.path.normpath(self._here / name))
