"""The tower's tokens on disk: a file for each picture, named after its pixels. Importing this loads no torch.

So a picture is encoded once, whichever video, segment or run shows it.
"""

import hashlib
import io
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from videoprose.common.errors import UserError, first_line
from videoprose.common.files import write_bytes
from videoprose.models.pretrained.pictures import Pixels


class Shown(NamedTuple):
    """What the language model is given of a segment."""

    files: tuple[Path, ...]  # a picture's tokens in each
    speech: str = ""

    def tokens(self) -> NDArray[np.float16]:
        """[pictures, tokens, width]"""
        return np.stack([_read(path) for path in self.files])


def token_file_name(picture: Pixels) -> str:
    name = hashlib.sha256(picture.tobytes()).hexdigest()[:32]
    return f"{name[:2]}/{name[2:]}.npy"


def write_tokens(path: Path, tokens: NDArray[np.float16]) -> None:
    np.save(buffer := io.BytesIO(), tokens, allow_pickle=False)
    write_bytes(path, buffer.getvalue())


def _read(path: Path) -> NDArray[np.float16]:
    try:
        return np.asarray(np.load(path, allow_pickle=False))
    except (OSError, ValueError, EOFError) as error:
        raise UserError(f"{path} is missing or damaged ({first_line(error)}). Delete it, and run again.") from error
