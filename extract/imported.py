"""Features that were extracted elsewhere. They are read where they lie, and never copied."""

import glob
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from videoprose.common.errors import UserError, VideoError, examples, first_line
from videoprose.common.video_names import strip_video_extension

HOW = "Give an HDF5 file, a folder of .npy files, or a pattern such as 'features/{id}_resnet.npy'."


class ImportedStream:
    """One array per video: a dataset at the root of an HDF5 file, or a .npy file."""

    def __init__(self, source: Path) -> None:
        self.source = source
        self._hdf5: h5py.File | None = None
        if "{id}" in str(source) or source.is_dir():
            self._files = _matching_files(source if "{id}" in str(source) else source / "{id}.npy")
            names: Iterable[str] = self._files
        else:
            self._hdf5 = _open_hdf5(source)
            names = self._hdf5
        self._names = {strip_video_extension(name): name for name in names}
        if not self._names:
            raise UserError(f"{source} holds no features. {HOW}")

    @property
    def ids(self) -> Iterable[str]:
        return self._names.keys()

    def file_of(self, video: str) -> Path:
        return self.source if self._hdf5 is not None else self._files[self._names[video]]

    def read(self, video: str) -> NDArray[np.float32]:
        if video not in self._names:
            raise VideoError(f"has no features in {self.source}; add them, or leave the video out")
        where = self.file_of(video)
        try:
            stored: Any = (
                np.load(where, allow_pickle=False) if self._hdf5 is None else self._hdf5[self._names[video]][()]
            )
            with np.errstate(over="ignore"):
                vectors = np.asarray(stored, np.float32)
        except (OSError, ValueError, TypeError, EOFError, KeyError) as error:
            raise VideoError(f"has no array of numbers in {where} ({first_line(error)}); extract it again") from error
        if vectors.size == 0:
            raise VideoError(f"has an empty array in {where}; extract it again")
        if vectors.ndim == 0 or (vectors.ndim > 2 and max(vectors.shape[2:]) > 1):
            raise VideoError(f"has an array of shape {vectors.shape} in {where}; save it as (time, width)")
        if not np.isfinite(vectors).all():
            raise VideoError(f"has NaN or infinite features in {where}; extract it again")
        return vectors.reshape(1, -1) if vectors.ndim == 1 else vectors.reshape(vectors.shape[:2])


def side_by_side(streams: Sequence[NDArray[np.floating[Any]]]) -> NDArray[np.float32]:
    """Join streams along their width. A shorter one repeats vectors, so that all stand at the same relative time."""
    length = max(map(len, streams))
    moments = (np.arange(length) + 0.5) / length
    return np.concatenate([vectors[(moments * len(vectors)).astype(int)] for vectors in streams], 1, dtype=np.float32)


def _open_hdf5(path: Path) -> h5py.File:
    if not path.exists():
        raise UserError(f"{path} does not exist. {HOW}")
    try:
        return h5py.File(path, "r", locking=False)
    except OSError as error:
        raise UserError(f"{path} is not a whole HDF5 file ({first_line(error)}). {HOW}") from error


def _matching_files(pattern: Path) -> dict[str, Path]:
    parts = str(pattern).split("{id}")
    # "{id}" may stand in a folder's name too. A star doesn't match names that start with a dot, such as "._x.npy".
    paths = sorted(glob.glob("*".join(map(glob.escape, parts))))  # noqa: PTH207
    expression = re.compile(re.escape(parts[0]) + "(.+)" + r"\1".join(map(re.escape, parts[1:])), re.DOTALL)
    files = {match[1]: Path(match[0]) for match in map(expression.fullmatch, paths) if match}
    if pattern.name == "{id}.npy":
        _refuse_stream_suffixes(files, pattern.parent)
    return files


def _refuse_stream_suffixes(names: Iterable[str], folder: Path) -> None:
    """Refuse a folder of several streams, such as <id>_resnet.npy and <id>_bn.npy: only the user knows their order."""
    split = [name.rpartition("_") for name in names]
    suffixes = sorted({suffix for _, _, suffix in split})
    if len(split) > len(suffixes) and len(suffixes) <= 4 and all(stem and end[:1].isalpha() for stem, _, end in split):
        flags = " ".join(f"--features '{folder}/{{id}}_{suffix}.npy'" for suffix in suffixes)
        raise UserError(f"The names in {folder} end in a stream's name ({examples(suffixes, 4)}). Pass {flags}")
