"""Thumbnails for the report, as data URLs."""

import base64
import io
import math
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from videoprose.common.files import digest
from videoprose.extract.video import Pixels
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.op import Needs, Op
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.engine.worker import Worker
from videoprose.pipeline.inputs.frames import ChosenFrames, FrameReader, FrameStore
from videoprose.pipeline.inputs.source import UNREADABLE
from videoprose.pipeline.inputs.video import Segment, Video
from videoprose.pipeline.ops.processing import one_by_one

SHORT_SIDE, QUALITY = 90, 50
FRAMES_AT_ONCE = 64  # in memory


class Strip(NamedTuple):
    """Some thumbnails of one video."""

    video: Video
    positions: list[float]  # ascending shares of its duration
    reaches: Mapping[float, float] = {}  # by position, the seconds by which its frame may be later, and never earlier
    side: int = SHORT_SIDE  # the shorter one, in pixels

    @property
    def key(self) -> str:
        return digest([self.video.fingerprint, self.positions, self.side, QUALITY])


class ThumbnailTask(NamedTuple):
    segment: Segment
    side: int

    @property
    def video(self) -> Video:
        return self.segment.video


def make_thumbnails(
    run: Run, journal: Path, store: FrameStore, strips: Iterable[Strip], keeps_no_others: bool = False
) -> dict[str, dict[float, str]]:
    """Return the thumbnails by video id and position. A video that can't be read has none."""
    strips = list(strips)
    made = thumbnails_of(run, "thumbnails", journal, store, strips, keeps_no_others)
    by_video: dict[str, dict[float, str]] = {}
    for strip in strips:
        if strip.key in made:
            by_video.setdefault(strip.video.id, {}).update(made[strip.key])
    return by_video


def thumbnails_of(
    run: Run, label: str, journal: Path, store: FrameStore, strips: Sequence[Strip], keeps_no_others: bool = False
) -> dict[str, dict[float, str]]:
    """Return the thumbnails by the key of their strip, and by position. `label` names the progress bar."""
    chosen = ChosenFrames(store)

    def as_segment(strip: Strip) -> Segment:
        return Segment(strip.video, frame_times=_times(strip, chosen))

    op: Op[Strip] = Op(
        label=label,
        unit="strip",
        journal=journal,
        key=lambda strip: strip.key,
        name=lambda strip: strip.video.id,
        process=one_by_one(_encode_frames, store),
        needs=Needs(gigabytes=0.5, ray_above=100),
        fields=frozenset({"pictures"}),
        is_valid=lambda strip, record: "failure" not in record,
        is_optional=True,
        to_task=lambda strip: ThumbnailTask(as_segment(strip), strip.side),
    )
    pending = run.pending(op, strips)
    gone = {
        op.key(each)
        for each in pending
        if each.video.file_signature() == UNREADABLE and not store.holds(as_segment(each))
    }
    done = run.map(op, (strip for strip in strips if strip.key not in gone)).done
    thumbnails = {strip.key: dict(zip(strip.positions, record["pictures"], strict=True)) for strip, record in done}
    run.journal(journal).keep_only(map(op.key, strips), at_once=keeps_no_others)
    return thumbnails


def _times(strip: Strip, chosen: ChosenFrames) -> tuple[float, ...]:
    """Return the times of a strip's thumbnails. Frames that a model was shown are preferred, since they are stored."""
    shown: Sequence[float] = chosen.between(strip.video, 0, math.inf)
    times = []
    for position in strip.positions:
        time = position * (strip.video.duration or 0)
        reach = strip.reaches.get(position)
        after = bisect_left(shown, time)
        allowed = shown[max(0, after - 1) : after + 1]
        if reach is not None:
            allowed = [each for each in allowed if time <= each <= time + reach]
        times.append(min(allowed, key=lambda each: abs(each - time), default=time))
    return tuple(times)


def _encode_frames(store: FrameStore, worker: Worker, task: ThumbnailTask) -> Record:
    assert task.video.info
    size = task.video.info.decoded_size(task.side)
    reader, times = worker.load(FrameReader, store), task.segment.frame_times
    pictures = []
    for first in range(0, len(times), FRAMES_AT_ONCE):
        frames = reader.frames(task.video, times[first : first + FRAMES_AT_ONCE])
        pictures += [_data_url(frame, size) for frame in frames]
    return {"pictures": pictures}


def _data_url(pixels: Pixels, size: tuple[int, int]) -> str:
    buffer = io.BytesIO()
    Image.fromarray(pixels).resize(size).save(buffer, "webp", quality=QUALITY)
    return "data:image/webp;base64," + base64.b64encode(buffer.getvalue()).decode()
