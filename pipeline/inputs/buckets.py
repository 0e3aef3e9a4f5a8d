"""Videos at an fsspec address, such as s3://bucket/prefix, read through a local cache of bounded size.

Credentials and the endpoint are the file system's own business: they pass through none of our settings or files.
"""

import fcntl
import functools
import logging
import os
import posixpath
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from filelock import FileLock

from videoprose.common.errors import UserError, first_line, missing_extra
from videoprose.common.files import PARTIAL_SUFFIX, cannot_write, digest
from videoprose.common.video_names import CLIPS_WORK_FOLDER, is_passed_over, strip_video_extension, videos_among
from videoprose.pipeline.inputs.refusals import refusal
from videoprose.pipeline.inputs.source import UNREADABLE, Cache, Source, report_own_clips

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 300  # with a server that doesn't answer
LOOKUPS_BEFORE_LISTING = 16  # objects of one folder that are asked for singly
BLOCK_BYTES = 16 << 20
PREFIX = "videoprose-cached-"
VERSION_FIELDS = ("ETag", "etag", "md5Hash", "LastModified", "last_modified", "updated", "mtime", "created")
_since_eviction: Counter[Path] = Counter()  # bytes that this process has added to each cache

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Bucket(Source):
    cache: Cache = field(compare=False)
    signatures: dict[str, str] = field(default_factory=dict, compare=False, repr=False)  # by address, from listings
    lookups: Counter[str] = field(default_factory=Counter, compare=False, repr=False)  # by folder
    is_remote = True

    def __reduce__(self) -> tuple[Any, ...]:
        return Bucket, (self.root, self.cache)  # a worker has no use for the listing

    def exists(self) -> bool:
        with self._explained(), _unless_refused():
            return self.is_file() or bool(self._files.exists(self._path(self.root)))
        return True  # credentials for what lies under a prefix may not cover the prefix itself

    def is_file(self) -> bool:
        return strip_video_extension(self.root) != self.root

    def names(self) -> Iterator[str]:
        root = self._path(self.root).rstrip("/")
        with self._explained():
            found = self._files.find(root, detail=True)  # a page at a time
        listed = {path[len(root) + 1 :]: details for path, details in found.items()}
        own_clips = {name.partition(CLIPS_WORK_FOLDER)[0] for name in listed if f"/{CLIPS_WORK_FOLDER}/" in name}
        for prefix in sorted(own_clips):
            report_own_clips(self.address(prefix))
        visible = (name for name in listed if not any(map(is_passed_over, name.split("/"))))
        for name in videos_among((name for name in visible if not name.startswith(tuple(own_clips))), self.root):
            self.signatures[self.address(name)] = _signature(listed[name])
            yield name

    def file_signature(self, name: str) -> str:
        address = self.address(name)
        folder = address.rpartition("/")[0]
        if address not in self.signatures:
            self.lookups[folder] += 1
            with self._explained(), _unless_refused():
                if self.lookups[folder] == LOOKUPS_BEFORE_LISTING:
                    listed = self._files.ls(self._path(folder), detail=True)
                    self.signatures.update(
                        {f"{folder}/{posixpath.basename(each['name'])}": _signature(each) for each in listed}
                    )
            with self._explained(), _unless_refused():
                self.signatures[address] = self.signatures.get(address) or _signature(
                    self._files.info(self._path(address))
                )
        return self.signatures.setdefault(address, UNREADABLE)

    @contextmanager
    def local_path(self, name: str) -> Iterator[Path]:
        path = self._path(self.address(name))
        details = self._patiently(lambda: self._files.info(path))
        local = self.cache.folder / (PREFIX + digest([self.address(name), _signature(details)]))
        local.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(local.with_name(f".{local.name[-2:]}.lock")):  # another worker may be fetching it
            file = _held(local)
            while file is None:
                self._download(path, local, details["size"])
                file = _held(local)
        with file:
            yield local

    def _download(self, path: str, local: Path, size: int) -> None:
        partial = local.with_suffix(PARTIAL_SUFFIX)

        def fetch() -> None:
            # Opened by its exact name: `get` would take brackets and stars for a pattern.
            with self._files.open(path, "rb", block_size=BLOCK_BYTES) as remote, partial.open("r+b") as file:
                for block in iter(lambda: remote.read(BLOCK_BYTES), b""):
                    try:
                        file.write(block)
                    except OSError as error:
                        raise cannot_write(partial, error) from error
                file.truncate()

        partial.touch(0o600)  # the machine's other accounts may have no right to the bucket
        with FileLock(local.with_name(".room.lock")), partial.open("wb") as reserved:
            _make_room(self.cache, size)
            reserved.truncate(size)  # so that the next to make room counts it
        try:
            self._patiently(fetch)
            partial.replace(local)
        finally:
            partial.unlink(missing_ok=True)

    def _patiently(self, request: Callable[[], Answer]) -> Answer:
        """Retry a request for longer than the client does, so as to outlast a server's restart."""
        deadline, pause = time.monotonic() + PATIENCE_SECONDS, 1.0
        while True:
            try:
                return request()
            except UserError:
                raise
            except Exception as error:  # each file system has its own, and those of its HTTP library
                refused = refusal(error)
                if refused:
                    raise refused from error
                if time.monotonic() > deadline:
                    raise self._out_of_reach(error) from error
                log.info("%s doesn't answer. Trying again in %.0f s.", self.root, pause)
                time.sleep(pause)
                pause = min(2 * pause, 30)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UserError:
            raise
        except Exception as error:
            raise self._out_of_reach(error) from error

    def _out_of_reach(self, error: Exception) -> UserError:
        return UserError(
            f"Can't read {self.root}: {first_line(error)}\nCheck the address, the credentials and the endpoint (for "
            "S3: AWS_ACCESS_KEY_ID, AWS_PROFILE, AWS_ENDPOINT_URL; and FSSPEC_S3_REQUESTER_PAYS=true for a Requester "
            "Pays bucket). Finished work is kept."
        )

    @property
    def _files(self) -> Any:
        """fsspec keeps one for each process and thread."""
        import fsspec

        protocol = self.root.partition("://")[0]
        try:
            kind = fsspec.get_filesystem_class(protocol)
            options = kind._get_kwargs_from_urls(self.root)  # such as FTP's host
            if protocol in ("s3", "s3a") and not _has_s3_credentials():
                options["anon"] = True  # which a public bucket allows
            return kind(use_listings_cache=False, **options)
        except ImportError as error:
            if protocol in ("s3", "s3a"):
                with missing_extra("s3"):
                    raise ModuleNotFoundError(name="s3fs") from error
            raise UserError(f"Can't read {self.root}: {first_line(error)}.") from error
        except (ValueError, TypeError) as error:
            raise UserError(f"{self.root} is not a URL that fsspec can open: {first_line(error)}.") from error

    def _path(self, address: str) -> str:
        return str(self._files._strip_protocol(address))


@functools.cache
def _has_s3_credentials() -> bool:
    from botocore.session import get_session
    from fsspec.config import conf

    return (
        bool({"key", "profile", "anon", "client_kwargs"} & conf.get("s3", {}).keys())
        or get_session().get_credentials() is not None
    )


@contextmanager
def _unless_refused() -> Iterator[None]:
    """Ignore a refusal of one object, which is reported when that object is fetched."""
    try:
        yield
    except Exception as error:
        if not (isinstance(error, FileNotFoundError) or refusal(error)):
            raise


def _signature(details: dict[str, Any]) -> str:
    version = next((details[name] for name in VERSION_FIELDS if details.get(name)), "")
    return f"{details['size']}|{str(version).strip(chr(34))}"


def _held(path: Path) -> BinaryIO | None:
    """Open and locked against eviction, unless it isn't there."""
    with suppress(FileNotFoundError):
        file = path.open("rb")
        fcntl.flock(file, fcntl.LOCK_SH)
        if path.exists():
            return file
        file.close()
    return None


def _make_room(cache: Cache, size: int) -> None:
    """Evict the oldest copies that are not in use. Counting them is slow, so a tenth is kept free."""
    is_first = cache.folder not in _since_eviction
    _since_eviction[cache.folder] += size
    if not is_first and _since_eviction[cache.folder] < cache.bytes / 100:
        return
    _since_eviction[cache.folder], files = 0, []
    for entry in os.scandir(cache.folder):
        with suppress(FileNotFoundError):
            if entry.name.startswith(PREFIX):  # the folder may hold the user's own files too
                files.append((entry.stat().st_mtime, entry.stat().st_size, Path(entry)))
    excess = size + sum(length for _, length, _ in files) - 0.9 * cache.bytes
    for changed, length, path in sorted(files):
        is_being_written = path.suffix == PARTIAL_SUFFIX and time.time() - changed < 2 * PATIENCE_SECONDS
        if excess > 0 and length and not is_being_written:
            with suppress(FileNotFoundError, BlockingIOError), path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                path.unlink()
                excess -= length
