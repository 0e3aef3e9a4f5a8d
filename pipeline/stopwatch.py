"""Time that adds up over the commands that share a piece of work."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from videoprose.pipeline.engine.journal import Journal


class Stopwatch:
    def __init__(self, path: Path) -> None:
        self._journal = Journal(path)

    def seconds(self, name: str) -> float:
        return float(self._journal.records.get(name, {}).get("seconds", 0))

    @contextmanager
    def running(self, name: str) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        finally:
            self._journal.add({name: {"seconds": round(self.seconds(name) + time.monotonic() - started, 1)}})
