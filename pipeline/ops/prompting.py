"""What operations share that put a prompt of their own to the vision-language model, about each segment."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from videoprose.common.errors import VideoError
from videoprose.common.files import digest
from videoprose.models.pretrained.model import Conversation, Model
from videoprose.pipeline.backends.base import Backend
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.op import Op
from videoprose.pipeline.engine.worker import Worker
from videoprose.pipeline.inputs.frames import FrameReader, FrameStore
from videoprose.pipeline.inputs.video import Segment, Video
from videoprose.pipeline.ops.processing import segment_op

Ask = Callable[[Model, Sequence[Conversation]], list[Record]]  # it returns a record for each


class SegmentPrompt(NamedTuple):
    segment: Segment
    text: str

    @property
    def video(self) -> Video:
        return self.segment.video

    @property
    def key(self) -> str:
        return digest([self.segment.key, self.segment.context.key, self.text])


def prompt_op(
    label: str, journal: Path, backend: Backend, store: FrameStore, ask: Ask, field: str
) -> Op[SegmentPrompt]:
    """Return an operation whose workers call `ask` with each prompt's frames. Every result has this `field`."""
    process = partial(_process, backend, backend.frame_store(store), ask)
    op = segment_op(label, journal, process, fields=frozenset({field}))
    return backend.with_resources(op, lambda prompt: len(prompt.segment.frame_times))


def _process(
    backend: Backend, store: FrameStore, ask: Ask, worker: Worker, chunk: Sequence[SegmentPrompt]
) -> list[Record]:
    segments = list(dict.fromkeys(prompt.segment for prompt in chunk))
    frames_of = dict(zip(segments, worker.load(FrameReader, store).of_each(segments), strict=True))
    records: dict[int, Record] = {}
    conversations: dict[int, Conversation] = {}
    for number, (segment, text) in enumerate(chunk):
        frames = frames_of[segment]
        if isinstance(frames, VideoError):
            records[number] = segment.video.failure(frames)
        else:
            conversations[number] = Conversation(segment.context.added_to(text), frames, segment.times_within)
    if conversations:
        records |= zip(conversations, ask(backend.open(worker, store), list(conversations.values())), strict=True)
    return [records[number] for number in range(len(chunk))]
