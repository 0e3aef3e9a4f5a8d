"""Progress and messages, all on stderr."""

import logging
import sys
from typing import NoReturn

from tqdm import tqdm

log = logging.getLogger("videoprose")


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
