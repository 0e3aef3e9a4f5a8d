"""The image-text model, as captioning and search share it: a frame that one has embedded, the other doesn't."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from videoprose.common.arrays import keep_array, read_array
from videoprose.common.devices import choose_device
from videoprose.common.files import content_digest, digest
from videoprose.common.hub import folder_of, portable_name, weight_files
from videoprose.extract.video import Pixels
from videoprose.models.pretrained.batches import Batches, Request
from videoprose.models.pretrained.grounding import Evidence, Vectors, concepts
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.inputs.frames import FrameStore
from videoprose.pipeline.inputs.source import file_stamp
from videoprose.pipeline.inputs.video import Segment
from videoprose.pipeline.settings.common import CommonSettings
from videoprose.pipeline.settings.keys import keyed

QUEUE = "embed"
ROOM_ON_A_CPU, ROOM_ON_A_GPU = 16, 256  # frames or texts


def folder_of_model(name: str) -> Path:
    return folder_of(name, "grounding.model")


def revision(name: str) -> str:
    """Embeddings of two revisions can't be compared."""
    folder = folder_of_model(name)
    if folder != Path(name):
        return digest([name, folder.name])  # the hub's cache names a folder for its commit
    return _content(folder, tuple(map(file_stamp, weight_files(folder))))


@lru_cache(4)
def _content(folder: Path, _stamps: tuple[str, ...]) -> str:
    return content_digest(folder)


def grounding_inputs(config: CommonSettings) -> dict[str, Any]:
    """Its part of a key."""
    return {"grounding": portable_name(config.grounding.model)} if keyed("grounding", config.grounding) else {}


def embedding_batches(name: str, device: str) -> Batches:
    """Each tower is loaded when it is first asked for."""

    @cache
    def tower(is_text: object) -> Callable[[Sequence[Any]], Vectors]:
        from videoprose.models.text_video import FrameEncoder, TextEncoder

        return (TextEncoder if is_text else FrameEncoder)(folder_of_model(name), choose_device(device))

    room = ROOM_ON_A_CPU if choose_device(device).type == "cpu" else ROOM_ON_A_GPU
    return Batches(lambda some: list(tower(some[0].kind)([each.content for each in some])), room)


class Matcher:
    """A worker's end of `embedding_batches`, which may be on another machine's GPU."""

    def __init__(self, name: str, store: FrameStore, submit: Callable[[str, Any], Future[list[Any]]]) -> None:
        self._revision, self._store, self._submit = revision(name), store, submit

    def picture(self, segment: Segment, frames: Callable[[], Sequence[Pixels]]) -> Vectors:
        """The mean of its frames' embeddings. `frames` is called only if the store lacks one of those."""
        paths = [self._store.embedding_path(segment.video, time, self._revision) for time in segment.frames]
        rows = [row for row in map(read_array, paths) if row is not None]
        if len(rows) < len(paths):
            rows = list(self._embed(frames()).astype(np.float16))  # as stored, so that a hit and a miss are alike
            for path, row in zip(paths, rows, strict=True) if self._store.bytes else ():
                keep_array(path, row)
        mean: Vectors = np.mean(rows, 0, dtype=np.float32)
        return mean / np.linalg.norm(mean)

    def evidence(self, segment: Segment, frames: Sequence[Pixels]) -> Evidence:
        return Evidence(self.picture(segment, lambda: frames), self._concepts, self._embed)

    def _embed(self, things: Sequence[Any]) -> Vectors:
        return np.stack(self._submit(QUEUE, [Request(isinstance(each, str), 1, each) for each in things]).result())

    @cached_property
    def _concepts(self) -> Vectors:
        path = user_cache_path("videoprose") / "concepts" / f"{digest([self._revision, concepts()])}.npy"
        with ExitStack() as stack:
            with suppress(OSError):  # the cache may be read-only
                stack.enter_context(FileLock(path.with_suffix(".lock")))
            if (vectors := read_array(path)) is None:
                log.info("Embedding %d concepts, once for this machine.", len(concepts()))
                keep_array(path, vectors := self._embed(concepts()))
        return vectors
