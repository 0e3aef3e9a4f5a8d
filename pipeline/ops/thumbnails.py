"""Thumbnails for the report, as data URLs."""

import base64
import io
import math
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


class Strip(NamedTuple):
    """Some thumbnails of one video."""

    video: Video
    positions: list[float]  # ascending shares of its duration
    reaches: Mapping[float, float] = {}  # by position, the seconds by which its frame may be later, and never earlier


def make_thumbnails(
    run: Run, journal: Path, store: FrameStore, strips: Iterable[Strip], keeps_no_others: bool = False
) -> dict[str, dict[float, str]]:
    """Return the thumbnails by video id and position. A video that can't be read has none."""
    chosen = ChosenFrames(store)

    def as_segment(strip: Strip) -> Segment:
        return Segment(strip.video, frame_times=_times(strip, chosen))

    op: Op[Strip] = Op(
        label="thumbnails",
        journal=journal,
        key=lambda strip: digest([strip.video.fingerprint, strip.positions, SHORT_SIDE, QUALITY]),
        name=lambda strip: strip.video.id,
        process=one_by_one(_encode_frames, store),
        needs=Needs(gigabytes=0.5, ray_above=100),
        fields=frozenset({"pictures"}),
        is_valid=lambda strip, record: "failure" not in record,
        is_optional=True,
        to_task=as_segment,
    )
    strips = list(strips)
    pending = run.pending(op, strips)
    gone = {
        op.key(each)
        for each in pending
        if each.video.file_signature() == UNREADABLE and not store.holds(as_segment(each))
    }
    thumbnails: dict[str, dict[float, str]] = {}
    for strip, record in run.map(op, (strip for strip in strips if op.key(strip) not in gone)).done:
        thumbnails.setdefault(strip.video.id, {}).update(zip(strip.positions, record["pictures"], strict=True))
    run.journal(journal).keep_only(map(op.key, strips), at_once=keeps_no_others)
    return thumbnails


def _times(strip: Strip, chosen: ChosenFrames) -> tuple[float, ...]:
    """Return the times of a strip's thumbnails. Frames that a model was shown are preferred, since they are stored."""
    shown: Sequence[float] = chosen.between(strip.video, 0, math.inf)
    times = []
    for position in strip.positions:
        time = position * (strip.video.duration or 0)
        reach = strip.reaches.get(position)
        allowed = shown if reach is None else [each for each in shown if time <= each <= time + reach]
        times.append(min(allowed, key=lambda each: abs(each - time), default=time))
    return tuple(times)


def _encode_frames(store: FrameStore, worker: Worker, segment: Segment) -> Record:
    assert segment.video.info
    size = segment.video.info.decoded_size(SHORT_SIDE)
    frames = worker.load(FrameReader, store).frames(segment.video, segment.frame_times)
    return {"pictures": [_data_url(frame, size) for frame in frames]}


def _data_url(pixels: Pixels, size: tuple[int, int]) -> str:
    buffer = io.BytesIO()
    Image.fromarray(pixels).resize(size).save(buffer, "webp", quality=QUALITY)
    return "data:image/webp;base64," + base64.b64encode(buffer.getvalue()).decode()
