"""One command at a time in an output folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from videoprose.common.errors import UserError
from videoprose.common.files import cannot_write


class FolderBusyError(UserError):
    """Another command is working in the folder."""


@contextmanager
def only_run_in(folder: Path) -> Iterator[None]:
    """Lock the folder, or refuse if another command has. The system drops the lock when its holder dies."""
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise FolderBusyError(
            f"Another run is working in {folder}. Wait for it, stop it, or choose another --out."
        ) from error
    except OSError as error:
        raise cannot_write(folder, error) from error
    try:
        yield
    finally:
        lock.release()
