"""One model's embeddings of the moments, in a file that is only appended to. It needs no hard links."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from videoprose.common.files import cannot_write


class PictureFile:
    """A row is a segment's key and its vector. Those of segments that are gone stay, since they may come back."""

    def __init__(self, folder: Path, revision: str) -> None:
        self._folder, self._prefix = folder, f"pictures-{revision}-"

    def __len__(self) -> int:
        return len(self._rows())

    def add(self, keys: Sequence[str], vectors: NDArray[Any]) -> None:
        width = vectors.shape[1]
        rows = np.empty(len(keys), _layout(width))
        rows["key"], rows["vector"] = _numbers(keys), vectors
        path = self._folder / f"{self._prefix}{width}.f16"
        try:
            with path.open("ab") as file:
                file.truncate(file.tell() - file.tell() % rows.itemsize)  # a kill may have torn the last
                file.write(rows.tobytes())
        except OSError as error:
            raise cannot_write(path, error) from error

    def lacks(self, keys: Sequence[str]) -> set[str]:
        return {keys[at] for at in np.flatnonzero(~np.isin(_numbers(keys), self._rows()["key"])).tolist()}

    def cosines(self, query: NDArray[np.float32]) -> "Cosines":
        import torch  # NumPy has no quick product of half floats

        rows = self._rows()
        return Cosines(rows["key"], (torch.from_numpy(rows["vector"]) @ torch.from_numpy(query).half()).float().numpy())

    def _rows(self) -> NDArray[Any]:
        for path in self._folder.glob(f"{self._prefix}*.f16"):
            layout = _layout(int(path.stem.removeprefix(self._prefix)))
            count = path.stat().st_size // layout.itemsize
            if count:
                return np.memmap(path, layout, "c", shape=count)
        return np.empty(0, _layout(1))


class Cosines:
    """Of a query with every picture."""

    def __init__(self, keys: NDArray[np.uint64], values: NDArray[np.float32]) -> None:
        self._keys, self._values = np.ascontiguousarray(keys), values

    def of(self, keys: Sequence[str]) -> dict[str, float]:
        return self._at(np.flatnonzero(np.isin(self._keys, _numbers(keys))))

    def count_from(self, floor: float) -> int:
        """Count the pictures whose cosine is at least this."""
        return int(np.count_nonzero(self._values >= floor))

    def best(self, count: int) -> Iterator[dict[str, float]]:
        """Yield the scores in batches of `count`, from the highest down."""
        order = np.argsort(-self._values)
        return (self._at(order[first : first + count]) for first in range(0, len(order), count))

    def _at(self, rows: NDArray[np.intp]) -> dict[str, float]:
        return {
            f"{key:016x}": value
            for key, value in zip(self._keys[rows].tolist(), self._values[rows].tolist(), strict=True)
        }


def _layout(width: int) -> np.dtype[Any]:
    return np.dtype([("key", "<u8"), ("vector", "<f2", (width,))])


def _numbers(keys: Sequence[str]) -> NDArray[np.uint64]:
    return np.frombuffer(bytes.fromhex("".join(keys)), ">u8").astype(np.uint64)
