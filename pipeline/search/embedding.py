"""Embedding segments' frames, on the executors."""

import base64
from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from videoprose.common.devices import choose_device
from videoprose.common.errors import VideoError
from videoprose.extract.decoder_process import DecoderProcess
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.executors.job import ItemWorker, Job, Resources
from videoprose.pipeline.engine.journal import Journal, Record
from videoprose.pipeline.engine.step import Policy
from videoprose.pipeline.families.base import SegmentStep
from videoprose.pipeline.inputs.video import Segment
from videoprose.pipeline.search.model import folder_of_model

if TYPE_CHECKING:  # workers need no LanceDB
    from videoprose.pipeline.search.tables import PictureTable

FRAME_SIZE = 384
ROUND = 50_000  # segments, whose embeddings wait in a journal until they enter the table together
CPU_SECONDS = 1.1  # for a segment, with the default model


def embed(
    segments: Sequence[Segment],
    table: "PictureTable",
    journal: Path,
    model: str,
    deadline: float,
    executor: Executor,
    policy: Policy,
) -> dict[str, str]:
    """Adds segments that the table lacks. Returns the videos that failed, with the reasons."""
    failures: dict[str, str] = {}
    for first in range(0, len(segments), ROUND):
        label = "pictures" + f", part {first // ROUND + 1} of {-(-len(segments) // ROUND)}" * (len(segments) > ROUND)
        step = Embedding(journal, segments[first : first + ROUND], label, model, deadline)
        try:
            step.run(executor, policy)
        finally:  # what an interrupted command has finished can be searched
            step.move_into(table)
        failures |= step.failures()
    return failures


class Embedding(SegmentStep):
    fields = frozenset({"vector"})

    def __init__(self, journal: Path, segments: Iterable[Segment], label: str, model: str, deadline: float) -> None:
        super().__init__(journal, segments)
        worker = partial(EmbeddingWorker, model, deadline)
        self._job = Job(label, worker, most_in_process=100, chunk_size=4, uses_gpu=True, gigabytes=2)

    def plan(self, pending: dict[str, Segment]) -> tuple[Job, dict[str, Segment]]:
        return self._job, pending

    def move_into(self, table: "PictureTable") -> None:
        """Only failures stay in the journal. After a kill in between, the table's keys say what is done."""
        if vectors := {self.keys[name]: record["vector"] for name, record in self.results().items()}:
            rows = [np.frombuffer(base64.b64decode(text), "<f2") for text in vectors.values()]
            table.add(list(vectors), np.stack(rows))
            ours = set(self.keys.values())
            kept = {key: each for key, each in self.journal.records.items() if "failure" in each or key not in ours}
            self.journal.path.unlink()
            Journal(self.journal.path).add(kept)


class EmbeddingWorker(ItemWorker):
    def __init__(self, model: str, deadline: float, resources: Resources) -> None:
        from videoprose.models.text_video import FrameEncoder

        self._encoder = FrameEncoder(folder_of_model(model), choose_device(resources.device))
        self._decoder = DecoderProcess(deadline)

    def failure(self, item: Segment, error: VideoError) -> Record:
        return item.video.failure(error)

    def process(self, item: Segment) -> Record:
        with item.video.opened() as file, closing(self._decoder.frames(*file, item.frames, FRAME_SIZE)) as frames:
            vector = self._encoder(list(frames))
        return {"vector": base64.b64encode(vector.astype("<f2").tobytes()).decode()}

    def close(self) -> None:
        self._decoder.close()
