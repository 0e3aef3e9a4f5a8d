"""The folder that uploads are written to. A client's name for a file is only a wish."""

import base64
import hashlib
import os
import re
import secrets
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from videoprose.common.errors import UserError
from videoprose.common.files import cannot_write, encoded
from videoprose.common.video_names import strip_video_extension

FOLDER = "uploads"  # in the folder of captions
INCOMING = ".incoming"  # in that, for files that are still arriving
LONGEST_NAME = 120  # bytes, which leaves room for what subtitles and copies add to it
SPARE_BYTES = 200_000_000  # of the disk, so that the accepted jobs' captions can still be written
_UNSAFE = re.compile(r'[\x00-\x1f\x7f-\x9f<>:"|?*/\\\u202a-\u202e\u2066-\u2069]')


class DiskFullError(UserError):
    pass


class IncomingFile:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.path, self.size, self._file, self._hash = path, 0, file, hashlib.sha256()

    def write(self, data: bytes) -> None:
        _check_room(self.path.parent, len(data))
        self._file.write(data)
        self._hash.update(data)
        self.size += len(data)

    def finish(self) -> bytes:
        """Wait until it is on the disk, and return its digest."""
        self._file.flush()
        os.fsync(self._file.fileno())
        return self._hash.digest()


class Uploads:
    def __init__(self, out: Path) -> None:
        """It removes what a killed server left half written, so only one process may have it."""
        self.folder, self._naming = out.resolve() / FOLDER, threading.Lock()
        shutil.rmtree(self.folder / INCOMING, ignore_errors=True)

    @contextmanager
    def receiving(self, declared_size: int) -> Iterator[IncomingFile]:
        """Give a file to write an upload to. It is removed at the block's end, unless `keep` has taken it."""
        path = self.folder / INCOMING / secrets.token_hex(8)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            _check_room(path.parent, declared_size)
            with path.open("xb") as file:
                yield IncomingFile(path, file)
        except OSError as error:
            raise DiskFullError(str(cannot_write(self.folder, error))) from error
        finally:
            path.unlink(missing_ok=True)

    def keep(self, incoming: IncomingFile, name: str, camera: str) -> str:
        """Give a whole upload its name, and return its path in the folder.

        Another file of that name is never replaced. The same bytes again are the same file, so a client may repeat
        an upload whose answer it missed.
        """
        digest = incoming.finish()
        folder = self.folder / _safe(camera).replace(".", "_")  # so that no file can have a camera's name
        folder.mkdir(exist_ok=True)
        plain = folder / _file_name(name)
        mark = base64.b32encode(digest).decode().lower()[:12]
        for path in (plain, plain.with_stem(f"{plain.stem} ({mark})")):
            with self._naming:
                is_free = not os.path.lexists(path)
                if is_free:
                    incoming.path.rename(path)
            if is_free or _holds(path, incoming.size, digest):
                _sync_folder(folder)
                _sync_folder(self.folder)
                return path.relative_to(self.folder).as_posix()
        raise UserError(f"Another video has been uploaded as {path.name!r}. Choose another name.")


def _file_name(wish: str) -> str:
    """Return the last part of a client's name, made safe, with the extension of a video."""
    name = re.split(r"[/\\]", wish)[-1].strip()
    stem = strip_video_extension(name)
    return (_safe(stem) or "video") + (name.removeprefix(stem) or ".mp4")


def _safe(name: str) -> str:
    cut = encoded(name)[:LONGEST_NAME].decode(errors="ignore")
    return _UNSAFE.sub("_", cut).lstrip(".- ").rstrip(". ")


def _holds(path: Path, size: int, digest: bytes) -> bool:
    if path.is_symlink() or not path.is_file() or path.stat().st_size != size:
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest() == digest


def _check_room(folder: Path, size: int) -> None:
    if shutil.disk_usage(folder).free - size < SPARE_BYTES:
        raise DiskFullError("The server's disk has no room for this upload. Try again once room has been made.")


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
