"""The text-video model: where it lies, what names its embeddings, and its text tower, which is loaded once."""

import threading
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from videoprose.common.errors import UserError
from videoprose.common.files import content_digest, digest
from videoprose.common.hub import folder_of, weight_files
from videoprose.pipeline.inputs.source import file_stamp

_ONE_QUERY = threading.Lock()  # a tokenizer can't be shared between threads


def folder_of_model(name: str) -> Path:
    try:
        return folder_of(name, "model")
    except UserError as error:
        advice = str(error).replace("--set model=", "--model ")
        raise UserError(f"{advice} `--by words` needs no model.") from error


def revision(name: str) -> str:
    """Embeddings of two revisions can't be compared."""
    folder = folder_of_model(name)
    if folder != Path(name):
        return digest([name, folder.name])  # the hub's cache names a folder for its commit
    return _content(folder, tuple(map(file_stamp, weight_files(folder))))


def embed_text(name: str, text: str) -> NDArray[np.float32]:
    with _ONE_QUERY:
        return _text_encoder(name, revision(name))(text)


@lru_cache(4)
def _content(folder: Path, _stamps: tuple[str, ...]) -> str:
    return content_digest(folder)


@lru_cache(1)
def _text_encoder(name: str, _revision: str) -> Callable[[str], NDArray[np.float32]]:
    from videoprose.models.text_video import TextEncoder

    return lru_cache(100)(TextEncoder(folder_of_model(name)))  # the viewer asks again for each page
