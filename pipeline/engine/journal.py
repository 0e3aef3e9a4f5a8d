"""A record of finished work that survives a kill at any moment."""

import json
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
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
        if path.exists():
            with path.open("rb") as file:
                for self._lines, (key, record) in enumerate(entries(file), 1):
                    self.records[key] = record

    def add(self, records: Mapping[str, Record]) -> None:
        append(self.path, records)
        self._lines += len(records)
        self.records |= records

    def keep_only(self, keys: Iterable[str]) -> None:
        """Drop the lines that no longer matter, once they are most of the file."""
        kept = {key: self.records[key] for key in keys if key in self.records}
        if self._lines > 2 * len(kept) + 1000:
            write_text(self.path, _lines(kept))
            self.records, self._lines = kept, len(kept)


def entries(lines: Iterable[bytes]) -> Iterator[tuple[str, Record]]:
    """Those that are whole."""
    for line in lines:
        try:
            key, record = json.loads(line.decode())
            is_whole = record.pop("crc", None) in (None, zlib.crc32(line.rpartition(b'"crc": ')[0]))
        except (ValueError, TypeError, AttributeError):
            continue
        if is_whole:
            yield key, record


def append(path: Path, records: Mapping[str, Record], is_precious: bool = False) -> None:
    """What `is_precious` can't be made again, and so goes onto the disk itself."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a+b") as file:
            file.seek(max(0, file.tell() - 1))
            is_torn = file.read(1) not in (b"", b"\n")
            file.write(b"\n" * is_torn + _lines(records).encode())
            if is_precious:
                file.flush()
                os.fsync(file.fileno())
    except OSError as error:
        raise cannot_write(path, error) from error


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
