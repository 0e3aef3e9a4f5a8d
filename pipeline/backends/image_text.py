"""The image-text model (SigLIP or CLIP) that captioning and search share, so that a frame is embedded only once."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from videoprose.common.arrays import Pixels, Vectors, keep_array, read_array
from videoprose.common.batching import Batcher, Request
from videoprose.common.devices import choose_device
from videoprose.common.files import digest
from videoprose.common.hub import folder_digest, folder_of, portable_name
from videoprose.models.pretrained.grounding import Evidence, concepts
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.worker import Device, Worker
from videoprose.pipeline.inputs.frames import FrameStore
from videoprose.pipeline.inputs.video import Segment
from videoprose.pipeline.settings.common import CommonSettings
from videoprose.pipeline.settings.keys import keyed

BATCH_ON_A_CPU, BATCH_ON_A_GPU = 16, 256  # frames or texts


def model_folder(name: str) -> Path:
    return folder_of(name, "grounding.model")


def revision(name: str) -> str:
    """Return a name for the model's weights. Embeddings of two revisions can't be compared."""
    folder = model_folder(name)
    if folder != Path(name):
        return digest([name, folder.name])  # the hub's cache names a folder for its commit
    return folder_digest(folder)


def cache_key(config: CommonSettings) -> dict[str, Any]:
    """Return the model's part of a cache key, which is empty for the default one."""
    return {"grounding": portable_name(config.grounding.model)} if keyed("grounding", config.grounding) else {}


def load_batched_model(name: str, device: Device) -> Batcher:
    """Return a batcher that embeds frames or texts. Each tower is loaded when it is first needed."""

    @cache
    def tower(is_text: object) -> Callable[[Sequence[Any]], Vectors]:
        from videoprose.models.text_video import FrameEncoder, TextEncoder

        encoder = TextEncoder if is_text else FrameEncoder
        return encoder(model_folder(name), choose_device(device.name))

    def embed(requests: Sequence[Request]) -> list[Vectors]:
        return list(tower(requests[0].kind)([request.content for request in requests]))

    return Batcher(embed, BATCH_ON_A_CPU if choose_device(device.name).type == "cpu" else BATCH_ON_A_GPU)


class ImageTextModel:
    """A worker's handle on the model, which may be on another machine's GPU."""

    def __init__(self, worker: Worker, name: str, store: FrameStore) -> None:
        self._revision, self._store = revision(name), store
        self._batcher = worker.load_shared(load_batched_model, name)

    def embed_segment(self, segment: Segment, frames: Callable[[], Sequence[Pixels]]) -> Vectors:
        """Return the mean of its frames' embeddings."""
        mean: Vectors = self.embed_frames(segment, frames).mean(0)
        return mean / np.linalg.norm(mean)

    def embed_frames(self, segment: Segment, frames: Callable[[], Sequence[Pixels]]) -> Vectors:
        """Return an embedding of each of its frames. `frames` is called only if the store lacks one of those."""
        paths = [self._store.embedding_path(segment.video, time, self._revision) for time in segment.frame_times]
        vectors = [vector for vector in map(read_array, paths) if vector is not None]
        if len(vectors) < len(paths):
            vectors = list(self.embed(frames()).astype(np.float16))  # as stored, so that a hit and a miss are alike
            if self._store.bytes:
                for path, vector in zip(paths, vectors, strict=True):
                    keep_array(path, vector)
        return np.array(vectors, np.float32)

    def evidence(self, segment: Segment, frames: Sequence[Pixels]) -> Evidence:
        return Evidence(self.embed_segment(segment, lambda: frames), self.concept_vectors(), self.embed)

    def embed(self, frames_or_texts: Sequence[Any]) -> Vectors:
        requests = [Request(isinstance(each, str), 1, each) for each in frames_or_texts]
        return np.stack(self._batcher.submit(requests).result())

    def concept_vectors(self) -> Vectors:
        path = user_cache_path("videoprose") / "concepts" / f"{digest([self._revision, concepts()])}.npy"
        if self._revision not in _concepts_in_memory:
            with ExitStack() as stack:
                with suppress(OSError):  # the cache may be read-only
                    stack.enter_context(FileLock(path.with_suffix(".lock")))
                vectors = read_array(path)
                if vectors is None:
                    log.info(
                        "Embedding %d everyday concepts, to check captions against frames. This happens once on each "
                        "machine.",
                        len(concepts()),
                    )
                    vectors = self.embed(concepts())
                    keep_array(path, vectors)
            _concepts_in_memory[self._revision] = vectors
        return _concepts_in_memory[self._revision]


_concepts_in_memory: dict[str, Vectors] = {}  # by revision
