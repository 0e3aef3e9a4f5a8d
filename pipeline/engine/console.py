"""Progress and messages, all on stderr."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from tqdm import tqdm

log = logging.getLogger("videoprose")
status_log = log.getChild("status")  # what a process that stays up says about itself
estimates = log.getChild("estimates")  # of all of a command's work, which a process that stays up can't know

MOST_WARNINGS_REMEMBERED = 1000


class _AboveTheBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno == logging.WARNING else ""
        if sys.stderr.isatty():
            tqdm.write(prefix + record.getMessage(), sys.stderr)
        else:
            print(prefix + record.getMessage(), file=sys.stderr, flush=True)


class _LogFile:
    """In a file, each update of a bar is a line of its own."""

    def write(self, text: str) -> None:
        if text.strip():
            print(text.strip(), file=sys.stderr)

    def flush(self) -> None:
        sys.stderr.flush()


class _FirstOfItsKind(logging.Filter):
    """Drops a warning that has been shown, even if with other numbers."""

    def __init__(self) -> None:
        super().__init__()
        self._shown: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        if record.name == status_log.name:
            return True
        if len(self._shown) > MOST_WARNINGS_REMEMBERED:
            self._shown.clear()
        kind = re.sub(r"\b\d+ (\w+?)s?\b", r"\1", record.getMessage())
        is_first = kind not in self._shown
        self._shown.add(kind)
        return is_first


@contextmanager
def status_messages_only() -> Iterator[None]:
    """For a process that stays up: hide progress and information other than its status, and show each warning once."""
    level, filters = log.level, {handler: _FirstOfItsKind() for handler in log.handlers}
    status_log.setLevel(log.getEffectiveLevel())
    estimates.setLevel(logging.ERROR)
    log.setLevel(max(level, logging.WARNING))
    for handler, first_only in filters.items():
        handler.addFilter(first_only)
    try:
        yield
    finally:
        log.setLevel(level)
        status_log.setLevel(logging.NOTSET)
        estimates.setLevel(logging.NOTSET)
        for handler, first_only in filters.items():
            handler.removeFilter(first_only)


def show_messages() -> None:
    log.handlers = [_AboveTheBar()]
    log.setLevel(logging.INFO)


def progress(label: str, total: int, done: int, unit: str) -> "tqdm[NoReturn]":
    """Return a progress bar. It is hidden when messages are, so a program that imports videoprose stays quiet."""
    terminal = sys.stderr.isatty()
    return tqdm(
        desc=label,
        total=total,
        initial=done,
        unit=unit,
        file=sys.stderr if terminal else _LogFile(),
        ncols=None if terminal else 0,
        mininterval=0.2 if terminal else 20,
        maxinterval=60,
        miniters=1,
        smoothing=0.05,
        disable=not log.isEnabledFor(logging.INFO),
    )
