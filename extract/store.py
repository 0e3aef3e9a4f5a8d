"""The feature store: one immutable HDF5 file per video and stream, named by recipe and fingerprint."""

import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from videoprose.common.errors import UserError, check_format_version, first_line
from videoprose.common.files import write_bytes
from videoprose.extract.sampling import Times
from videoprose.extract.settings import Recipe

FORMAT_VERSION = 1


class DamagedFeaturesError(UserError):
    pass


@dataclass(frozen=True)
class Features:
    rows: NDArray[np.floating[Any]]  # [time, width]
    times: Times
    warning: str | None = None


class StreamStore:
    """The files of one recipe."""

    def __init__(self, root: Path, recipe: Recipe) -> None:
        self.recipe = recipe
        self.folder = root / recipe.key

    def path(self, fingerprint: str) -> Path:
        return Path(self.file(fingerprint))

    def file(self, fingerprint: str) -> str:
        return f"{self.folder}/{fingerprint[:2]}/{fingerprint}.h5"

    def write(self, fingerprint: str, features: Features) -> None:
        # Built in memory, since HDF5 is not safe against a kill or a full disk.
        buffer = io.BytesIO()
        with h5py.File(buffer, "w") as file:
            file.attrs.update(format_version=FORMAT_VERSION, recipe=self.recipe.model_dump_json(exclude_defaults=True))
            file.attrs["warning"] = features.warning or ""
            for name, values in (("rows", features.rows), ("times", features.times)):
                file.create_dataset(name, data=values, chunks=values.shape, fletcher32=True)
        write_bytes(self.path(fingerprint), buffer.getvalue())

    def read(self, fingerprint: str) -> Features:
        path = self.path(fingerprint)
        try:
            with h5py.File(path, "r", locking=False) as file:
                check_format_version(int(file.attrs["format_version"]), FORMAT_VERSION, path)
                self._check_recipe(json.loads(file.attrs["recipe"]), path)
                return Features(file["rows"][:], file["times"][:], file.attrs["warning"] or None)
        except (OSError, KeyError, ValueError, RuntimeError) as error:
            raise DamagedFeaturesError(
                f"{path} is missing or damaged ({first_line(error)}). Delete it and run again to extract it again."
            ) from error

    def _check_recipe(self, found: dict[str, Any], path: Path) -> None:
        wanted = self.recipe.identity()
        if found != wanted:
            differences = (
                f"{key} is {found.get(key)}, not {wanted[key]}" for key in wanted if found.get(key) != wanted[key]
            )
            raise UserError(
                f"{path} was extracted with other feature settings: {'; '.join(differences)}. Move it away and run "
                "again."
            )
