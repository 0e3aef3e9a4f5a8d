"""Embeddings of references, kept in the user's cache folder so that the next evaluation needn't compute them again."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path

from videoprose.common.arrays import keep_array, read_array
from videoprose.common.files import digest

VERSION = 1  # raised when the same encoder and references would give other embeddings
MAX_BYTES = 2 * 10**9  # MSR-VTT's 60,000 test references take under half of this

Embeddings = NDArray[np.float32]


def cache_folder() -> Path:
    return user_cache_path("videoprose") / "references"


def cached_embeddings(encoder: str, references: Sequence[str], compute: Callable[[], Embeddings]) -> Embeddings:
    """Return the stored embeddings of one video's references, or compute and store them.

    `encoder` is a digest of the text encoder's files. A cache that is damaged or read-only costs only time.
    """
    path = cache_folder() / f"{digest([VERSION, encoder, list(references)])}.npy"
    embeddings = read_array(path)
    if embeddings is None:
        embeddings = compute()
        keep_array(path, embeddings)
    else:
        with suppress(OSError):
            path.touch()  # so that `trim_cache` sees that it was used
    return embeddings


def trim_cache() -> None:
    """Delete the least recently used files, until the cache is no larger than `MAX_BYTES`."""
    files = []
    for path in cache_folder().glob("*.npy"):
        with suppress(OSError):  # another process has just deleted it
            status = path.stat()
            files.append((status.st_mtime_ns, status.st_size, path))
    total = 0
    for _, size, path in sorted(files, reverse=True):
        total += size
        if total > MAX_BYTES:
            with suppress(OSError):
                path.unlink()
