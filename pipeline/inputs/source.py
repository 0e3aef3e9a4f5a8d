"""Where videos lie: what the pipeline asks of such a place, and the simplest one, a folder."""

import logging
import os
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

from platformdirs import user_cache_path

from videoprose.common.video_names import CLIPS_WORK_FOLDER, is_passed_over, videos_among

log = logging.getLogger(__name__)

UNREADABLE = "unreadable"


class Cache(NamedTuple):
    """Where a remote source keeps its local copies."""

    bytes: float
    shared_folder: Path | None = None

    @property
    def folder(self) -> Path:
        """Each machine has its own, unless one is named."""
        return self.shared_folder or user_cache_path("videoprose") / "videos"


USERS_CACHE = Cache(20e9)


@dataclass(frozen=True)
class Source(ABC):
    """Files by their names below a root. It is sent to workers."""

    root: str  # an address, with / between its parts
    is_remote: ClassVar[bool] = False

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def is_file(self) -> bool:
        """Whether the root names one file, and no folder."""

    @abstractmethod
    def names(self) -> Iterator[str]:
        """Yield the names of its videos, at any depth, but for those in what `is_passed_over`."""

    @abstractmethod
    def file_signature(self, name: str) -> str:
        """Return a file's size, a | and whatever else changes when it does; or UNREADABLE if it is out of reach."""

    @abstractmethod
    def local_path(self, name: str) -> AbstractContextManager[Path]:
        """Give the path of a local file with its bytes, for the length of a `with` block."""

    def address(self, name: str) -> str:
        return f"{self.root.rstrip('/')}/{name}"


class Folder(Source):
    def exists(self) -> bool:
        return Path(self.root).exists()

    def is_file(self) -> bool:
        return self.exists() and not Path(self.root).is_dir()

    def file_signature(self, name: str) -> str:
        return file_signature(self.address(name))

    def local_path(self, name: str) -> AbstractContextManager[Path]:
        return nullcontext(Path(self.address(name)))

    def names(self) -> Iterator[str]:
        files = (prefix + name for _, prefix, names in self.walk(report_own_clips) for name in names)
        return videos_among(files, self.root, is_local=True)

    def walk(self, on_own_clips: Callable[[str], None] = lambda _: None) -> Iterator[tuple[str, str, list[str]]]:
        """Yield each folder, its prefix and its files. It follows links, but enters a folder once, by its real name.

        A folder of clips that we cut is passed over, unless it is the root.
        """
        root = Path(self.root)
        folders, entered = deque([(root, "")]), set()
        while folders:
            folder, prefix = folders.popleft()
            real = folder.resolve()
            if real in entered:
                continue
            entered.add(real)
            try:
                entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
            except OSError as error:
                log.warning("Can't list %s (%s), so its videos are left out.", folder, error.strerror)
                continue
            if prefix and any(entry.name == CLIPS_WORK_FOLDER for entry in entries):
                on_own_clips(str(folder))
                continue
            names = []
            for entry in entries:
                if is_passed_over(entry.name):
                    continue
                if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():  # noqa: PTH112 - calm about a loop
                    if not entry.is_symlink():
                        folders.appendleft((Path(entry), f"{prefix}{entry.name}/"))
                    elif not root.resolve().is_relative_to(Path(entry).resolve()):  # a link upwards leads out
                        folders.append((Path(entry), f"{prefix}{entry.name}/"))
                else:
                    names.append(entry.name)
            yield str(folder), prefix, names


def report_own_clips(folder: str) -> None:
    log.info("%s holds clips that videoprose cut, so it is skipped. To use them, name that folder itself.", folder)


@contextmanager
def opened_folder(path: str | Path) -> Iterator[int]:
    """Give a folder's file descriptor, from which a name is found far sooner than a whole path is."""
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def file_signature(path: str | Path, inside: int | None = None) -> str:
    """Return a file's size and modification time, by which a change is noticed without reading it."""
    try:
        status = os.stat(path, dir_fd=inside)
    except OSError:
        return UNREADABLE
    return f"{status.st_size}|{status.st_mtime_ns}"
