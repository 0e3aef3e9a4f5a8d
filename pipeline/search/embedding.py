"""Embedding segments' frames, on the executors."""

import base64
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import ceil
from pathlib import Path

import numpy as np

from videoprose.pipeline.backends.image_text import ImageTextModel
from videoprose.pipeline.engine.journal import Journal, Record
from videoprose.pipeline.engine.op import Needs
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.engine.worker import Worker
from videoprose.pipeline.inputs.frames import ChosenFrames, FrameReader, FrameStore
from videoprose.pipeline.inputs.video import Segment
from videoprose.pipeline.ops.processing import one_by_one, segment_op
from videoprose.pipeline.search.pictures import PictureFile

ROUND = 50_000  # segments, whose embeddings wait in a journal until they enter the file together


def embed(
    run: Run, segments: Sequence[Segment], pictures: PictureFile, journal: Path, model: str, store: FrameStore
) -> dict[str, str]:
    """Add segments that `pictures` lacks. Returns the videos that failed, with the reasons."""
    failures: dict[str, str] = {}
    rounds, chosen = ceil(len(segments) / ROUND), ChosenFrames(store)
    for number in range(rounds):
        op = segment_op(
            f"pictures, part {number + 1} of {rounds}" if rounds > 1 else "pictures",
            journal,
            one_by_one(embed_segment, model, store),
            needs=Needs("image-text", gpu="per worker", gigabytes=2, chunk_size=4, ray_above=100),
            fields=frozenset({"vector"}),
            to_task=partial(as_shown, chosen=chosen),
        )
        some = segments[number * ROUND : (number + 1) * ROUND]
        try:
            failures |= run.map(op, some).failures
        finally:  # what an interrupted command has finished can be searched
            _move_into(pictures, run.journals.pop(journal), {segment.key for segment in some})
    return failures


def as_shown(moment: Segment, chosen: ChosenFrames) -> Segment:
    """Return a moment with the frames that the captioner was shown, if any lie in it. The store has those."""
    shown, count = chosen.between(moment.video, moment.start, moment.end or 0), len(moment.frame_times)
    if not shown:
        return moment
    return replace(
        moment, frame_times=tuple(shown[(2 * part + 1) * len(shown) // (2 * count)] for part in range(count))
    )


def embed_segment(model: str, store: FrameStore, worker: Worker, segment: Segment) -> Record:
    read_frames = partial(worker.load(FrameReader, store).frames, segment.video, segment.frame_times)
    vector = ImageTextModel(worker, model, store).embed_segment(segment, read_frames)
    return {"vector": base64.b64encode(vector.astype("<f2").tobytes()).decode()}


def _move_into(pictures: PictureFile, journal: Journal, keys: set[str]) -> None:
    """Move these segments' vectors out of the journal. After a kill in between, the file's keys say what is done."""
    vectors = {key: record["vector"] for key, record in journal.records.items() if key in keys and "vector" in record}
    if vectors:
        pictures.add(
            list(vectors), np.stack([np.frombuffer(base64.b64decode(text), "<f2") for text in vectors.values()])
        )
        journal.path.unlink()
        Journal(journal.path).add({key: record for key, record in journal.records.items() if key not in vectors})
