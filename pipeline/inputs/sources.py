"""The table of places where videos can lie. A new kind is a subclass of `Source` and a row here."""

import re
from collections.abc import Callable
from pathlib import Path

from videoprose.common.errors import UsageError
from videoprose.pipeline.inputs.buckets import Bucket
from videoprose.pipeline.inputs.source import USERS_CACHE, Cache, Folder, Source


def is_url(address: object) -> bool:
    return isinstance(address, str) and re.match(r"[a-z][a-z0-9+.-]+://", address) is not None


def _bucket(address: str, cache: Cache) -> Source | None:
    if not is_url(address):
        return None
    if re.match(r"[^/]+//[^/]*:[^/]*@|https?://.*\?", address):  # it would be written to the logs and journals
        raise UsageError(
            "A URL holds a password or a signature. Remove it, and put the credentials in environment variables."
        )
    return Bucket(address.rstrip("/"), cache)


def _folder(address: str, _: Cache) -> Source:
    return Folder(str(Path(address).absolute()))  # since workers have their own working folder


# Each gives the source at an address, or None if the address is not of its kind. The first to answer has it.
SOURCES: list[Callable[[str, Cache], Source | None]] = [_bucket, _folder]


def source_at(address: str | Path, cache: Cache = USERS_CACHE) -> Source:
    return next(filter(None, (opener(str(address), cache) for opener in SOURCES)))
