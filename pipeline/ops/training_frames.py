"""For fine-tuning: decode the frames on many cores, before one process reads them in every epoch."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from videoprose.common.errors import UserError, VideoError
from videoprose.pipeline.corpus import Corpus
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.op import Needs
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.engine.worker import Worker
from videoprose.pipeline.inputs.frames import FOLDER, FrameReader, FrameStore
from videoprose.pipeline.inputs.video import Segment
from videoprose.pipeline.ops.processing import Frames, segment_op, with_frames


def decode_training_frames(run: Run, corpus: Corpus, segments: Iterable[Segment]) -> set[str]:
    """Store the frames of these segments. Returns the ids of the videos that lack some."""
    store = training_frame_store(corpus)

    def is_valid(segment: Segment, record: Record) -> bool:
        if "failure" in record:
            return segment.video.still_fails(record)
        return not record.get("stored") or store.holds(segment)

    op = segment_op(
        "frames",
        corpus.folder / "decoded.jsonl",
        with_frames(store, _check_stored, store),
        needs=Needs(gigabytes=0.5, chunk_size=8, ray_above=200),
        is_valid=is_valid,
    )
    return run.map(op, segments).incomplete


def training_frame_store(corpus: Corpus) -> FrameStore:
    """Training may run on a machine without the videos, so its frames are kept, as features are, with no limit."""
    return replace(corpus.frame_store, folder=corpus.folder.absolute() / FOLDER, bytes=math.inf)


def stored_frames(segment: Segment, reader: FrameReader) -> Frames:
    """Read the frames of a segment that has been decoded, so that a failure now is not this video's alone."""
    try:
        return reader.frames(segment.video, segment.frame_times)
    except VideoError as error:
        raise UserError(
            f"Training needs the frames of {segment.video.id} again, and it {error}. "
            "Put the videos back, or run from raw_videos."
        ) from error


def _check_stored(store: FrameStore, _: Worker, segments: Sequence[Segment], _frames: object) -> list[Record]:
    if not all(map(store.holds, segments)):
        raise UserError(f"Can't write frames to {store.folder}. Make room there, and run again.")
    return [{"stored": True} for _ in segments]
