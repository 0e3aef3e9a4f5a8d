"""Files that appear whole or not at all, and the digests that name them."""

import hashlib
import json
import os
import secrets
import shutil
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from videoprose.common.errors import UserError

PARTIAL_SUFFIX = ".partial"
_ACCESS_LIST = "system.posix_acl_access"


def _scratch_name(path: Path) -> Path:
    return path.with_name(f".{path.name[:40]}.{secrets.token_hex(4)}{PARTIAL_SUFFIX}")  # the name may be at the limit


def write_bytes(path: Path, data: bytes, original: Path | None = None) -> None:
    with replacing_file(path, original) as file:
        file.write(data)


@contextmanager
def replacing_file(path: Path, original: Path | None = None) -> Iterator[BinaryIO]:
    """Open a temporary file that then replaces `path` atomically, so that a kill or a full disk leaves the old file.

    The new file gets the permissions of the old one, or of `original` if it is a copy.
    """
    scratch = _scratch_name(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with scratch.open("wb") as file:
                _pass_on_access(original or path, scratch)  # while it is empty
                yield file
                file.flush()
                os.fsync(file.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise cannot_write(path, error) from error


def _pass_on_access(old: Path, new: Path) -> None:
    if not old.exists():
        return
    status = old.stat()
    for owner in ((-1, status.st_gid), (status.st_uid, -1)):
        with suppress(OSError):  # only root may give a file away
            os.chown(new, *owner)
    with suppress(OSError, AttributeError):  # it has no such list, or this system has none
        os.setxattr(new, _ACCESS_LIST, os.getxattr(old, _ACCESS_LIST))
    has_its_group = new.stat().st_gid == status.st_gid
    with suppress(OSError):  # exFAT has no modes
        new.chmod(stat.S_IMODE(status.st_mode) & (~0 if has_its_group else ~stat.S_IRWXG))


def cannot_write(path: Path, error: OSError) -> UserError:
    return UserError(
        f"Can't write {path}: {error.strerror}. Finished work is kept: "
        "make room or choose a folder that can be written, then run the same command again."
    )


def write_text(path: Path, text: str) -> None:
    """Like `write_bytes`, but a file that already holds this text is left alone."""
    data = encoded(text)
    if not (path.is_file() and path.read_bytes() == data):
        write_bytes(path, data)


def encoded(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace")  # file names that aren't UTF-8 carry lone surrogates


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def write_json_lines(path: Path, records: Iterable[Mapping[str, Any]]) -> None:
    write_text(path, "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records))


@contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder that takes the place of `path` once the block has finished."""
    fresh, outgoing = _scratch_name(path), _scratch_name(path)
    fresh.mkdir(parents=True)
    try:
        _pass_on_access(path, fresh)
        yield fresh
        for file in fresh.iterdir():
            _pass_on_access(path / file.name, file)
        if path.exists():
            path.rename(outgoing)
        fresh.rename(path)
    finally:
        shutil.rmtree(fresh, ignore_errors=True)
        shutil.rmtree(outgoing, ignore_errors=True)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(
            f'{path} is not UTF-8 text (line {line}). Save it as UTF-8; in a spreadsheet, choose "CSV UTF-8".'
        ) from error
    except OSError as error:
        raise UserError(f"Can't read {path}: {error.strerror}. Check the path.") from error


def read_json(path: Path) -> Any:
    """Read one of our own JSON files."""
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise UserError(f"{path} is damaged ({error}). Restore it, or delete it and run again.") from error


def read_json_lines(path: Path) -> list[Any]:
    """Read what `write_json_lines` wrote, once it is known to be whole."""
    return [json.loads(line) for line in read_text(path).split("\n")[:-1]]


def digest(value: object) -> str:
    """Return a short hash of any JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def text_digest(text: str) -> str:
    """Return the `content_digest` of the file that `write_text` would make."""
    return bytes_digest(encoded(text))


def bytes_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def content_digest(path: Path) -> str:
    """Return a hash of a file, or of the visible files directly inside a folder."""
    if path.is_dir():
        files = (file for file in path.iterdir() if file.is_file() and not file.name.startswith("."))
        return digest({file.name: content_digest(file) for file in files})
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
