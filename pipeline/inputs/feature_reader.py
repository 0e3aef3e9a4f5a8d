"""A video's feature vectors, whether we extracted them or the user brought them."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from videoprose.common.errors import UserError, VideoError
from videoprose.common.files import digest
from videoprose.extract.imported import ImportedStream, side_by_side
from videoprose.extract.store import StreamStore
from videoprose.pipeline.engine.failures import commonest_reasons
from videoprose.pipeline.inputs.video import Video


class FeatureReader:
    def __init__(self, stores: Sequence[StreamStore] = (), imported: Sequence[Path] = ()) -> None:
        self.stores = {store.recipe.stream: store for store in stores}
        self.recipes = [store.recipe for store in stores]  # none for imported features
        self.recipe_keys = [recipe.key for recipe in self.recipes]
        self._sources = [source.absolute() for source in imported]
        self.file_names = [source.name for source in self._sources]

    def __reduce__(self) -> tuple[Any, ...]:
        return FeatureReader, (list(self.stores.values()), self._sources)  # open files stay behind

    @cached_property
    def _imported(self) -> list[ImportedStream]:
        return [ImportedStream(source) for source in self._sources]

    def streams(self, video: Video) -> dict[str, NDArray[np.floating[Any]]]:
        """Return a video's streams by name. An imported stream is named by its number."""
        if self.stores:
            return {stream: store.read(video.fingerprint).rows for stream, store in self.stores.items()}
        try:
            return self.read_imported(video)
        except VideoError as error:
            raise UserError(f"{video.id} {error}, and run again from raw_videos.") from error

    def readable(self, videos: Sequence[Video]) -> Iterator[dict[str, NDArray[np.floating[Any]]]]:
        """Yield the imported streams of the videos that have them all, in a fixed shuffle. There is at least one."""
        reasons = {}
        for video in sorted(videos, key=lambda video: digest(video.id)):
            try:
                yield self.read_imported(video)
            except VideoError as error:
                reasons[video.id] = str(error)
        if len(reasons) == len(videos):
            raise UserError(f"No video has every stream.\n{commonest_reasons(reasons)}")

    def read_imported(self, video: Video) -> dict[str, NDArray[np.floating[Any]]]:
        named = zip(self._imported, video.imported_as, strict=True)
        return {str(number): stream.read(name) for number, (stream, name) in enumerate(named)}

    def rows(self, video: Video) -> NDArray[np.float32]:
        return side_by_side(list(self.streams(video).values()))
