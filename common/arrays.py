"""The array types that packages share, and arrays in a cache, where one that is lost costs only time."""

import io
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from videoprose.common.errors import UserError
from videoprose.common.files import write_bytes

Pixels = NDArray[np.uint8]  # [height, width, 3], RGB
Vectors = NDArray[np.float32]  # rows of unit length


def read_array(path: Path) -> NDArray[Any] | None:
    with suppress(OSError, ValueError, EOFError):  # missing or damaged
        return np.asarray(np.load(path, allow_pickle=False))
    return None


def keep_array(path: Path, array: NDArray[Any]) -> None:
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    with suppress(UserError):
        write_bytes(path, buffer.getvalue())
