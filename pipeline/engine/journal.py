"""A record of finished work that survives a kill at any moment."""

import json
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from videoprose.common.files import cannot_write, write_text

Record = dict[str, Any]  # a result, or {"failure": reason}


class Journal:
    """JSON lines that are only appended. The last line for a key wins, and a torn or altered one is work not done."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.records: dict[str, Record] = {}
        self._lines = 0
        self._torn = False
        if path.exists():
            with path.open("rb") as file:
                for self._lines, line in enumerate(file, 1):
                    self._torn = not line.endswith(b"\n")
                    with suppress(ValueError, TypeError, AttributeError):
                        key, record = json.loads(line.decode())
                        if record.pop("crc", None) in (None, zlib.crc32(line.rpartition(b'"crc": ')[0])):
                            self.records[key] = record

    def add(self, records: Mapping[str, Record]) -> None:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a", encoding="ascii") as file:
                file.write("\n" * self._torn + _lines(records))
        except OSError as error:
            self._torn = True
            raise cannot_write(self.path, error) from error
        self._torn = False
        self._lines += len(records)
        self.records |= records

    def keep_only(self, keys: Iterable[str]) -> None:
        """Drop the lines that no longer matter, once they are most of the file."""
        kept = {key: self.records[key] for key in keys if key in self.records}
        if self._lines > 2 * len(kept) + 1000:
            write_text(self.path, _lines(kept))
            self.records, self._lines, self._torn = kept, len(kept), False


_kept_open: ContextVar[dict[Path, Journal] | None] = ContextVar("kept_open", default=None)


@contextmanager
def journals_kept_open() -> Iterator[None]:
    """For many steps over the same journals, which would otherwise each read them whole."""
    token = _kept_open.set({})
    try:
        yield
    finally:
        _kept_open.reset(token)


def open_journal(path: Path) -> Journal:
    kept = _kept_open.get()
    return Journal(path) if kept is None else kept.get(path) or kept.setdefault(path, Journal(path))


def _lines(records: Mapping[str, Record]) -> str:
    starts = (json.dumps([key, record])[:-2] + ", " * bool(record) for key, record in records.items())
    return "".join(f'{start}"crc": {zlib.crc32(start.encode())}}}]\n' for start in starts)
