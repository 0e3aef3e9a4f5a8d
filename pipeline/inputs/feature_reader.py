"""A video's rows, whether we extracted them or the user brought them."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from videoprose.common.errors import UserError, VideoError
from videoprose.extract.imported import ImportedStream, side_by_side
from videoprose.extract.store import StreamStore
from videoprose.pipeline.inputs.manifest import Video


class FeatureReader:
    def __init__(self, stores: Sequence[StreamStore] = (), imported: Sequence[Path] = ()) -> None:
        self._stores = list(stores)
        self._sources = [source.absolute() for source in imported]
        self.recipe_keys = [store.recipe.key for store in stores]

    def __reduce__(self) -> tuple[Any, ...]:
        return FeatureReader, (self._stores, self._sources)  # open files stay behind when it is sent to a worker

    @cached_property
    def _imported(self) -> list[ImportedStream]:
        return [ImportedStream(source) for source in self._sources]

    def streams(self, video: Video) -> list[NDArray[np.floating[Any]]]:
        if self._stores:
            return [store.read(video.fingerprint).rows for store in self._stores]
        try:
            return [stream.read(name) for stream, name in zip(self._imported, video.imported_as, strict=True)]
        except VideoError as error:
            raise UserError(f"{video.id} {error}, and run again from raw_videos.") from error

    def rows(self, video: Video) -> NDArray[np.float32]:
        return side_by_side(self.streams(video))
