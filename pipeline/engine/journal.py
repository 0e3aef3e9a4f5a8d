"""A record of finished work that survives a kill at any moment."""

import json
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from videoprose.common.files import cannot_write, write_text

Record = dict[str, Any]  # a result, or {"failure": reason}
Attribute = Callable[[Record], str | None]  # something by which records are looked up


class Journal:
    """JSON lines that are only appended. The last line for a key wins, and a torn or altered one is work not done."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.records: dict[str, Record] = {}
        self._lines = 0
        self._keys_by_value: dict[Attribute, dict[str | None, list[str]]] = {}
        if path.exists():
            with path.open("rb") as file:
                for self._lines, (key, record) in enumerate(entries(file), 1):
                    self.records[key] = record

    def add(self, records: Mapping[str, Record]) -> None:
        append(self.path, records)
        self._lines += len(records)
        self.records |= records
        self._keys_by_value.clear()

    def keys_where(self, attribute: Attribute, value: str) -> list[str]:
        """Return the keys of the records for which `attribute` gives this value, the earliest first."""
        if attribute not in self._keys_by_value:
            keys = self._keys_by_value[attribute] = {}
            for key, record in self.records.items():
                keys.setdefault(attribute(record), []).append(key)
        return self._keys_by_value[attribute].get(value, [])

    def keep_only(self, keys: Iterable[str], at_once: bool = False) -> None:
        """Drop the lines that no longer matter: `at_once`, or else when they are most of the file."""
        kept = {key: self.records[key] for key in keys if key in self.records}
        if self._lines > (len(kept) if at_once else 2 * len(kept) + 1000):
            write_text(self.path, as_lines(kept))
            self.records, self._lines = kept, len(kept)
            self._keys_by_value.clear()


def entries(lines: Iterable[bytes]) -> Iterator[tuple[str, Record]]:
    """Yield the key and the record of each line that passes its checksum."""
    for line in lines:
        try:
            key, record = json.loads(line.decode())
            is_whole = record.pop("crc", None) in (None, zlib.crc32(line.rpartition(b'"crc": ')[0]))
        except (ValueError, TypeError, AttributeError):
            continue
        if is_whole:
            yield key, record


def append(path: Path, records: Mapping[str, Record], is_precious: bool = False) -> None:
    """Append records. With `is_precious`, for those that can't be computed again, wait until they are on the disk."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a+b") as file:
            file.seek(max(0, file.tell() - 1))
            is_torn = file.read(1) not in (b"", b"\n")
            file.write((b"\n" if is_torn else b"") + as_lines(records).encode())
            if is_precious:
                file.flush()
                os.fsync(file.fileno())
    except OSError as error:
        raise cannot_write(path, error) from error


def as_lines(records: Mapping[str, Record]) -> str:
    """Return a line of JSON for each record, whose last field is a checksum of the text before it."""
    lines = []
    for key, record in records.items():
        start = json.dumps([key, record]).removesuffix("}]") + (", " if record else "")
        lines.append(f'{start}"crc": {zlib.crc32(start.encode())}}}]\n')
    return "".join(lines)
