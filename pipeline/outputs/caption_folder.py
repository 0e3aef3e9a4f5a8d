"""The folder that `caption` writes to. Its table is meant to be corrected, so a corrected one is never replaced."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from videoprose.common.errors import UsageError
from videoprose.common.files import content_digest, read_json, write_json
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.reporting import REPORT
from videoprose.pipeline.outputs.writers import WRITERS, write_captions, write_subtitles

SUBTITLES = "subtitles"


class CaptionFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.work = path, path / ".videoprose"
        self._written, self._seconds = self.work / "written.json", self.work / "seconds.json"

    def refuse_others_files(self) -> None:
        for name in (*WRITERS, REPORT, SUBTITLES):
            if (self.path / name).exists() and not self.work.exists():
                raise UsageError(f"{self.path / name} is not ours, and would be replaced. Choose another --out.")
        for name, ours in self._digests().items():
            if (self.path / name).exists() and content_digest(self.path / name) not in ours:
                raise UsageError(
                    f"{self.path / name} has been changed since it was written, and would be replaced. Rename it to "
                    "keep your changes, or delete it, and run again. Finished work is kept."
                )

    def write(self, captions: Sequence[Caption]) -> None:
        self.refuse_others_files()  # again, since the work may have taken hours
        write_captions(self.work, captions)
        # Noted first, and beside the old one, so that no kill makes our own file look changed.
        folders = (self.path, self.work)
        digests = {
            name: [content_digest(each / name) for each in folders if (each / name).exists()] for name in WRITERS
        }
        write_json(self._written, digests)
        for name in WRITERS:
            (self.work / name).replace(self.path / name)
        write_subtitles(self.path / SUBTITLES, captions)

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        """Adds up the time spent under this name, over every call that has worked in the folder."""
        started = time.monotonic()
        try:
            yield
        finally:
            seconds = self.seconds()
            write_json(self._seconds, seconds | {name: round(seconds.get(name, 0) + time.monotonic() - started, 1)})

    def seconds(self) -> dict[str, float]:
        return dict(read_json(self._seconds)) if self._seconds.exists() else {}

    def _digests(self) -> dict[str, list[str]]:
        return dict(read_json(self._written)) if self._written.exists() else {}
