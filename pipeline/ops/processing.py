"""What operations on videos share: turning a function of one item into an `Op`, with its failures recorded."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from videoprose.common.errors import VideoError
from videoprose.extract.video import Pixels
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.op import Op, Process
from videoprose.pipeline.engine.worker import Worker
from videoprose.pipeline.inputs.frames import FrameReader, FrameStore
from videoprose.pipeline.inputs.video import Segment, Video

Frames = list[Pixels]


def segment_op(label: str, journal: Path, process: Process, **more: Any) -> Op[Any]:
    """Return an operation on segments, or on any items that have a `video` and a `key`.

    A video fails if any of its items does. `more` are further fields of the `Op`.
    """
    usual: dict[str, Any] = {
        "key": lambda item: item.key,
        "name": lambda item: item.video.id,
        "group": lambda item: item.video.fingerprint,
        "is_valid": lambda item, record: "failure" not in record or item.video.still_fails(record),
        "unit": "segment",
    }
    return Op(label=label, journal=journal, process=process, **usual | more)


def one_by_one(function: Callable[..., Record], *arguments: Any) -> Process:
    """Process a chunk with `function(*arguments, worker, item)`. A `VideoError` fails that item alone."""
    return partial(_one_by_one, partial(function, *arguments))


def with_frames(store: FrameStore, function: Callable[..., list[Record]], *arguments: Any) -> Process:
    """Process a chunk of segments with `function(*arguments, worker, segments, frames)`, for those that can be read."""
    return partial(_with_frames, store, partial(function, *arguments))


def _one_by_one(function: Callable[[Worker, Any], Record], worker: Worker, chunk: Sequence[Any]) -> list[Record]:
    records = []
    for item in chunk:
        try:
            records.append(function(worker, item))
        except VideoError as error:
            video = getattr(item, "video", None)
            records.append(video.failure(error) if isinstance(video, Video) else {"failure": str(error)})
    return records


def _with_frames(
    store: FrameStore,
    function: Callable[[Worker, Sequence[Segment], Sequence[Frames]], list[Record]],
    worker: Worker,
    chunk: Sequence[Segment],
) -> list[Record]:
    records: dict[int, Record] = {}
    readable: dict[int, Frames] = {}
    for number, frames in enumerate(worker.load(FrameReader, store).of_each(chunk)):
        if isinstance(frames, VideoError):
            records[number] = chunk[number].video.failure(frames)
        else:
            readable[number] = frames
    if readable:
        results = function(worker, [chunk[number] for number in readable], list(readable.values()))
        records |= zip(readable, results, strict=True)
    return [records[number] for number in range(len(chunk))]
