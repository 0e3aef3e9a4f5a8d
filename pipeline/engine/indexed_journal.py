"""A journal for a process that stays up, whose memory must not grow with the journal."""

import sqlite3
import threading
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from videoprose.pipeline.engine.journal import Attribute, Journal, Record, append, entries

KEYS_PER_QUERY = 1000


class IndexedJournal(Journal):
    """Reads a record from the file each time that it is asked for. Threads may share one.

    Nobody else may write the file while it is open.
    """

    records: "_RecordsOnDisk"  # type: ignore[assignment]

    def __init__(self, path: Path) -> None:
        self.path, self.records = path, _RecordsOnDisk(path)

    def add(self, records: Mapping[str, Record], is_precious: bool = False) -> None:
        with self.records.lock:
            append(self.path, records, is_precious)
            self.records.index_new_lines()

    def keys_where(self, attribute: Attribute, value: str) -> list[str]:
        return self.records.keys_where(attribute, value)

    def keep_only(self, *_: object, **__: object) -> None:
        raise NotImplementedError("An indexed journal is only appended to.")


class _RecordsOnDisk(Mapping[str, Record]):
    """Keeps the position of each key's last line in a temporary SQLite file, which goes when the process does."""

    def __init__(self, path: Path) -> None:
        self._path, self._indexed_bytes, self.lock = path, 0, threading.RLock()
        self._attributes: list[Attribute] = []
        self._database = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.executescript(
            """PRAGMA cache_size = -500;
            CREATE TABLE lines (key UNIQUE, position);
            CREATE TABLE attributes (number, key, value, PRIMARY KEY (number, key)) WITHOUT ROWID;
            CREATE INDEX by_value ON attributes (number, value)"""
        )
        self.index_new_lines()

    def __getitem__(self, key: str) -> Record:
        for (position,) in self._rows("SELECT position FROM lines WHERE key = ?", _as_blob(key)):
            with self._path.open("rb") as file:
                file.seek(position)
                for found, record in entries([file.readline()]):
                    if found == key:
                        return record
        raise KeyError(key)

    def __iter__(self) -> Iterator[str]:
        query, last = f"SELECT rowid, key FROM lines WHERE rowid > ? ORDER BY 1 LIMIT {KEYS_PER_QUERY}", 0
        while True:
            batch = self._rows(query, last)
            if not batch:
                return
            yield from (_as_text(key) for _, key in batch)
            last = batch[-1][0]

    def __len__(self) -> int:
        return int(self._rows("SELECT count(*) FROM lines")[0][0])

    def keys_where(self, attribute: Attribute, value: str) -> list[str]:
        with self.lock, self._database:
            if attribute not in self._attributes:
                self._attributes.append(attribute)
                for key, record in self.items():
                    self._index_attribute(len(self._attributes) - 1, key, record)
            query = """SELECT key FROM attributes INDEXED BY by_value JOIN lines USING (key)
                WHERE number = ? AND value = ? ORDER BY lines.rowid"""
            return [_as_text(key) for (key,) in self._rows(query, self._attributes.index(attribute), _as_blob(value))]

    def index_new_lines(self) -> None:
        if not self._path.exists():
            return
        upsert = "INSERT INTO lines VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET position = excluded.position"
        with self.lock, self._database, self._path.open("rb") as file:
            file.seek(self._indexed_bytes)
            for line in file:
                for key, record in entries([line]):
                    self._rows(upsert, _as_blob(key), self._indexed_bytes)
                    for number in range(len(self._attributes)):
                        self._index_attribute(number, key, record)
                self._indexed_bytes += len(line)

    def _index_attribute(self, number: int, key: str, record: Record) -> None:
        value = self._attributes[number](record)
        self._rows(
            "INSERT OR REPLACE INTO attributes VALUES (?, ?, ?)", number, _as_blob(key), value and _as_blob(value)
        )

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self.lock:
            return self._database.execute(query, values).fetchall()


def _as_blob(text: str) -> bytes:
    return text.encode(errors="surrogatepass")  # a key may hold a file name that isn't UTF-8


def _as_text(blob: bytes) -> str:
    return blob.decode(errors="surrogatepass")
