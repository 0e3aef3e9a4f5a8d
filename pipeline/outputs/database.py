"""An SQLite file that indexes journals. It holds nothing that they don't, so whenever it is lost it is made again.

It needs neither WAL nor hard links, and its write lock is also the lock on appending to the journals.
"""

import json
import sqlite3
import threading
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, ClassVar, TypeVar

from videoprose.common.errors import UserError, check_format_version
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.journal import Record, append, entries

Result = TypeVar("Result")

TAIL = 64  # bytes, by which a journal is known to be the one that was read
WAIT_SECONDS = 3600  # for another command, which may be rebuilding it
BATCH = 1000  # rows. Nobody can write while they are read, or read while they are written


class DamagedError(UserError):
    pass


class JournalIndex(ABC):
    """Threads and processes may share the file."""

    format_version: ClassVar[int]
    schema: ClassVar[str]
    journals: ClassVar[Sequence[str]]  # beside it

    def __init__(self, path: Path, read_only: bool = False) -> None:
        """With `read_only` it is read as other commands leave it, and is neither brought up to date nor rebuilt."""
        self.path, self.is_read_only, self._thread = path, read_only, threading.local()

    @abstractmethod
    def index_lines(self, journal: str, records: Iterable[tuple[str, Record]]) -> None:
        """Index the lines that have been added to a journal."""

    @abstractmethod
    def finish_indexing(self) -> None:
        """Called once the new lines of every journal have been indexed."""

    def is_current(self) -> bool:
        """Whether it has indexed all that the journals hold. It writes nothing."""
        try:
            with closing(self._connect(read_only=True, wait_seconds=1)) as reader:
                (version,) = reader.execute("PRAGMA user_version").fetchone()
                check_format_version(version, self.format_version, self.path)
                return version == self.format_version and self._unread(reader) == {}
        except sqlite3.Error:
            return False

    def catch_up(self) -> None:
        """Index whatever other commands have added to the journals."""
        if not (self.is_read_only or self.is_current()):
            self.rows("SELECT 1", writes=True)  # every transaction reads the journals first

    def rows(self, query: str, *values: object, writes: bool = False) -> list[Any]:
        """Run one SQL statement, and return its rows. One that `writes` gets a transaction, unless it is in one."""
        connection = vars(self._thread).get("connection")
        if connection and (connection.in_transaction or not writes):
            return list(connection.execute(query, values))

        def ask() -> list[Any]:
            with self.transaction() if writes else self.connected() as connection:
                return connection.execute(query, values).fetchall()

        return self.with_rebuild(ask)

    def paged(self, query: str, first: object) -> Iterator[list[Any]]:
        """Yield a query's rows in batches. It orders them by their first column, and takes the value to start after."""
        while True:
            batch = self.rows(f"{query} LIMIT {BATCH}", first)
            if not batch:
                return
            yield batch
            first = batch[-1][0]

    def append(self, journal: str, records: Mapping[str, Record]) -> None:
        """Add records to a journal, and index them."""
        if records:
            with self.transaction() as connection:
                append(self.path.with_name(journal), records, is_precious=True)
                self._read_journals(connection)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Hold the write lock, with all that the journals hold indexed."""
        with self.connected() as connection:
            if connection.in_transaction:
                yield connection
                return
            connection.execute("BEGIN IMMEDIATE")
            with connection:
                self._read_journals(connection)
                yield connection

    def delete(self) -> None:
        """Empty the file, so that the next transaction indexes the journals from their start."""
        for path in (self.path, Path(f"{self.path}-journal")):
            path.unlink(missing_ok=True)
        self.path.touch()

    def with_rebuild(self, action: Callable[[], Result]) -> Result:
        """Run an action. If the file proves damaged, rebuild it and run the action again."""
        if self.is_read_only or hasattr(self._thread, "connection"):
            return action()
        try:
            return action()
        except DamagedError as error:
            log.warning("%s It is rebuilt from the journals beside it.", error)
            self.delete()
            with self.transaction():
                pass
            return action()

    @contextmanager
    def connected(self) -> Iterator[sqlite3.Connection]:
        """Keep the file open for this thread, which spares several queries opening it."""
        if hasattr(self._thread, "connection"):
            yield self._thread.connection
            return
        if not self.path.exists() and self.path.with_name(self.journals[0]).exists():
            raise DamagedError(f"{self.path} is missing.")
        try:
            with closing(self._connect(self.is_read_only, WAIT_SECONDS)) as connection:
                connection.create_function("casefold", 1, lambda name: as_blob(folded(as_text(name))))
                self._thread.connection = connection
                yield connection
        except (sqlite3.DatabaseError, json.JSONDecodeError) as error:
            if isinstance(error, sqlite3.OperationalError) and not str(error).startswith(("no such", "Could not")):
                way_out = "Finished work is kept: free some disk space, or make the folder writable, and try again."
                raise UserError(f"Can't use {self.path}: {error}. {way_out}") from error
            raise DamagedError(f"{self.path} is damaged ({error}).") from error
        finally:
            vars(self._thread).pop("connection", None)

    def _connect(self, read_only: bool, wait_seconds: float) -> sqlite3.Connection:
        if read_only:
            return sqlite3.connect(f"{self.path.absolute().as_uri()}?mode=ro", wait_seconds, uri=True)
        return sqlite3.connect(self.path, wait_seconds, isolation_level=None)

    def _read_journals(self, connection: sqlite3.Connection) -> None:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        check_format_version(version, self.format_version, self.path)
        if version == 0:
            for statement in [*self.schema.split(";"), "CREATE TABLE journals (name PRIMARY KEY, size, tail)"]:
                connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {self.format_version}")
        elif version < self.format_version:
            raise DamagedError(f"{self.path} was written by an earlier release.")
        unread = self._unread(connection)
        if unread is None:
            raise DamagedError(f"{self.path} was made from other journals.")
        for name, size in unread.items():
            with self.path.with_name(name).open("rb") as file:
                file.seek(size)
                self.index_lines(name, entries(_whole_lines(file)))
                size = file.tell()
            tail = self._tail(name, size)
            connection.execute("INSERT OR REPLACE INTO journals VALUES (?, ?, ?)", (name, size, tail))
        if unread:
            self.finish_indexing()

    def _unread(self, connection: sqlite3.Connection) -> dict[str, int] | None:
        """Return where each journal's new lines begin, or None if one is no longer as it was read."""
        read = {name: (size, tail) for name, size, tail in connection.execute("SELECT * FROM journals")}
        if any(self._tail(name, size) != tail for name, (size, tail) in read.items()):
            return None
        sizes = {name: read.get(name, (0,))[0] for name in self.journals}
        paths = {name: self.path.with_name(name) for name in self.journals}
        return {
            name: sizes[name] for name, path in paths.items() if path.exists() and path.stat().st_size > sizes[name]
        }

    def _tail(self, journal: str, size: int) -> bytes:
        """Return the last bytes of a journal's first `size`."""
        path, start = self.path.with_name(journal), max(0, size - TAIL)
        if not path.exists():
            return b""
        with path.open("rb") as file:
            file.seek(start)
            return file.read(size - start)


def _whole_lines(file: BinaryIO) -> Iterator[bytes]:
    """Yield lines, and stop before one that is being written, or was torn."""
    for line in file:
        if not line.endswith(b"\n"):
            file.seek(file.tell() - len(line))
            return
        yield line


def as_blob(name: str) -> bytes:
    """Encode a name for SQLite. An id may come from a file name that isn't UTF-8."""
    return name.encode(errors="surrogatepass")


def as_text(blob: bytes) -> str:
    return blob.decode(errors="surrogatepass")


def folded(name: str) -> str:
    """Return a name without letter case or accents, as the SQL function `casefold` does."""
    if name.isascii():
        return name.lower()
    return "".join(each for each in unicodedata.normalize("NFKD", name.casefold()) if not unicodedata.combining(each))
