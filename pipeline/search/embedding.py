"""Embedding segments' frames, on the executors."""

import base64
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from videoprose.common.errors import VideoError
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.executors.job import ItemWorker, Job, Resources
from videoprose.pipeline.engine.journal import Journal, Record
from videoprose.pipeline.engine.step import Policy
from videoprose.pipeline.families.base import SegmentStep
from videoprose.pipeline.families.matching import Matcher, embedding_batches
from videoprose.pipeline.inputs.frames import ChosenFrames, FrameReader, FrameStore
from videoprose.pipeline.inputs.video import Segment
from videoprose.pipeline.search.pictures import PictureFile

ROUND = 50_000  # segments, whose embeddings wait in a journal until they enter the file together


def embed(
    segments: Sequence[Segment],
    pictures: PictureFile,
    journal: Path,
    model: str,
    store: FrameStore,
    executor: Executor,
    policy: Policy,
) -> dict[str, str]:
    """Adds segments that `pictures` lacks. Returns the videos that failed, with the reasons."""
    failures: dict[str, str] = {}
    for first in range(0, len(segments), ROUND):
        label = "pictures" + f", part {first // ROUND + 1} of {-(-len(segments) // ROUND)}" * (len(segments) > ROUND)
        step = Embedding(journal, segments[first : first + ROUND], label, model, store)
        try:
            step.run(executor, policy)
        finally:  # what an interrupted command has finished can be searched
            step.move_into(pictures)
        failures |= step.failures()
    return failures


def as_shown(moment: Segment, chosen: ChosenFrames) -> Segment:
    """With frames that the captioner was shown, if any lie in it: the store has those."""
    shown, count = chosen.between(moment.video, moment.start, moment.end or 0), len(moment.frames)
    if not shown:
        return moment
    return replace(moment, frames=tuple(shown[(2 * part + 1) * len(shown) // (2 * count)] for part in range(count)))


class Embedding(SegmentStep):
    fields = frozenset({"vector"})

    def __init__(self, journal: Path, segments: Iterable[Segment], label: str, model: str, store: FrameStore) -> None:
        super().__init__(journal, segments)
        worker, self._chosen = partial(EmbeddingWorker, model, store), ChosenFrames(store)
        self._job = Job(label, worker, most_in_process=100, chunk_size=4, uses_gpu=True, gigabytes=2)

    def plan(self, pending: dict[str, Segment]) -> tuple[Job, dict[str, Segment]]:
        return self._job, {key: as_shown(segment, self._chosen) for key, segment in pending.items()}

    def move_into(self, pictures: PictureFile) -> None:
        """Only failures stay in the journal. After a kill in between, the file's keys say what is done."""
        if vectors := {self.keys[name]: record["vector"] for name, record in self.results().items()}:
            rows = [np.frombuffer(base64.b64decode(text), "<f2") for text in vectors.values()]
            pictures.add(list(vectors), np.stack(rows))
            ours = set(self.keys.values())
            kept = {key: each for key, each in self.journal.records.items() if "failure" in each or key not in ours}
            self.journal.path.unlink()
            Journal(self.journal.path).add(kept)


class EmbeddingWorker(ItemWorker):
    def __init__(self, model: str, store: FrameStore, resources: Resources) -> None:
        self._matcher = Matcher(model, store, embedding_batches(model, resources.device).submit)
        self._reader = FrameReader(store)

    def failure(self, item: Segment, error: VideoError) -> Record:
        return item.video.failure(error)

    def process(self, item: Segment) -> Record:
        vector = self._matcher.picture(item, partial(self._reader.frames, item.video, item.frames))
        return {"vector": base64.b64encode(vector.astype("<f2").tobytes()).decode()}

    def close(self) -> None:
        self._reader.close()
