"""A folder of captions that is only read, while other commands and people go on changing it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from videoprose.common.errors import UserError
from videoprose.pipeline.inputs.source import file_signature
from videoprose.pipeline.outputs.catalog import Catalog
from videoprose.pipeline.search.index import SearchIndex


class Archive:
    """It reads the folder's own catalog where it can. If that lacks an edit or is too old, it reads a temporary one."""

    def __init__(self, out: Path) -> None:
        self._out, self._turn = out, threading.Lock()
        self._index = SearchIndex(out, read_only=True)
        self._opened_at = self._journal_signatures()

    @contextmanager
    def current(self) -> Iterator[SearchIndex]:
        """Give the folder as it is now. Threads take turns."""
        with self._turn:
            if self._is_out_of_date():
                signatures = self._journal_signatures()  # first, so that a change meanwhile is noticed next time
                self._index, self._opened_at = SearchIndex(self._out, read_only=True), signatures
            yield self._index

    def _is_out_of_date(self) -> bool:
        folder = self._index.library.folder
        if folder.catalog.is_read_only:  # the folder's own, which whoever writes to the folder keeps up to date
            try:
                return bool(folder.files.edited_files())
            except UserError:  # another command is rebuilding it, or was killed while writing it
                return True
        if self._journal_signatures() != self._opened_at:
            return True
        folder.files.take_edits(folder.files.files())
        return False

    def _journal_signatures(self) -> list[str]:
        work = self._index.library.folder.work
        return [file_signature(work / name) for name in Catalog.journals]
