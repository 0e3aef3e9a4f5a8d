"""The frames that models are shown, decoded once and kept as files in a cache of bounded size."""

import io
import shutil
import zlib
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from videoprose.common.errors import UserError, VideoError
from videoprose.common.files import write_bytes
from videoprose.extract.decoder_process import DecoderProcess
from videoprose.extract.video import Pixels
from videoprose.pipeline.engine.journal import Journal
from videoprose.pipeline.inputs.video import Segment, Video

FOLDER, CHOSEN = ".frames", ".chosen_frames.jsonl"
EMBEDDING = ".embedding"
SIDE = 512  # the shorter one
MOST_EXACT_PIXELS = 160_000  # a smaller frame is shown at about its own size, where JPEG's marks change captions
EXACT: dict[str, Any] = {"format": "webp", "lossless": True, "method": 0, "quality": 0}
LOSSY: dict[str, Any] = {"format": "jpeg", "quality": 92, "subsampling": 0}
TRIMS_PER_FILL = 40
SHARE_LEFT_BY_A_TRIM = 0.85  # so that it is seldom over its size before the next


@dataclass(frozen=True)
class FrameStore:
    """Any number of processes may share it. Past its size, it keeps the videos whose fingerprints come first.

    Were the oldest to go, a second pass over the same videos would find none of them.
    """

    folder: Path
    bytes: float
    deadline: float  # of the decoder that fills it
    side: int = SIDE

    def path(self, video: Video, time: float) -> Path:
        return self.folder / video.fingerprint[:2] / video.fingerprint / f"{self.side}-{time:.6f}.frame"

    def embedding_path(self, video: Video, time: float, model: str) -> Path:
        return self.path(video, time).with_suffix(f".{model}{EMBEDDING}")

    def holds(self, segment: Segment) -> bool:
        return all(self.path(segment.video, time).exists() for time in segment.frame_times)

    def read(self, video: Video, time: float) -> Pixels | None:
        with suppress(OSError):  # missing or damaged
            return _pixels(self.path(video, time).read_bytes())
        return None

    def add(self, video: Video, time: float, frame: Pixels) -> Pixels:
        """Store a frame. Returns what `read` will, so that a hit and a miss give the same pixels."""
        image = Image.fromarray(frame)
        buffer = io.BytesIO()
        image.save(buffer, **EXACT if image.width * image.height <= MOST_EXACT_PIXELS else LOSSY)
        data, path = buffer.getvalue(), self.path(video, time)
        if self.bytes:
            with suppress(UserError):  # a cache that can't be written costs only time
                write_bytes(path, data)
            # By lot, so that it is trimmed as often however many workers fill it.
            if zlib.crc32(f"{video.fingerprint}{time}".encode()) / 2**32 < TRIMS_PER_FILL * len(data) / self.bytes:
                self.trim(SHARE_LEFT_BY_A_TRIM)
        return _pixels(data)

    def trim(self, share: float = 1) -> None:
        """Shrink the store to this share of its size. Embeddings go last, since they are small and costly."""
        room = share * self.bytes
        for path in sorted(self.folder.glob("*/*/*"), key=lambda path: (path.suffix != EMBEDDING, path)):
            with suppress(OSError):  # another process is trimming too
                room -= path.stat().st_size
                if room < 0:
                    path.unlink()
                    path.parent.rmdir()

    def keep_only(self, fingerprints: Collection[str | None]) -> None:
        for folder in self.folder.glob("*/*"):
            if folder.name not in fingerprints:
                shutil.rmtree(folder, ignore_errors=True)


class ChosenFrames:
    """The times of the frames that the last model was shown, which thumbnails and search then take too."""

    def __init__(self, store: FrameStore, open_journal: Callable[[Path], Journal] = Journal) -> None:
        self._path, self._open_journal = store.folder.with_name(CHOSEN), open_journal

    def note(self, segments: Mapping[Video, Iterable[Segment]]) -> None:
        times = {
            video.fingerprint: {"times": sorted({time for each in some for time in each.frame_times})}
            for video, some in segments.items()
        }
        known = self._journal.records
        new = {name: record for name, record in times.items() if record != known.get(name, {"times": []})}
        if new:
            self._journal.add(new)

    def between(self, video: Video, start: float, end: float) -> list[float]:
        times: list[float] = self._journal.records.get(video.fingerprint, {}).get("times", [])
        return times[bisect_left(times, start) : bisect_left(times, end)]

    @cached_property
    def _journal(self) -> Journal:
        return self._open_journal(self._path)


class FrameReader:
    """It opens a video only for frames that the store lacks."""

    def __init__(self, store: FrameStore) -> None:
        self._store, self._decoder = store, DecoderProcess(store.deadline)

    def frames(self, video: Video, times: Sequence[float]) -> list[Pixels]:
        stored = {time: self._store.read(video, time) for time in set(times)}
        found = {time: frame for time, frame in stored.items() if frame is not None}
        lacking = sorted(set(times) - found.keys())
        if lacking:
            with video.opened() as file, closing(self._decoder.frames(*file, lacking, self._store.side)) as frames:
                for frame, time in zip(frames, lacking, strict=True):
                    found[time] = self._store.add(video, time, frame)
        return [found[time] for time in times]

    def of_each(self, segments: Sequence[Segment]) -> list[list[Pixels] | VideoError]:
        """Return each segment's frames, or its video's error. Neighbours from one video share a pass over it."""
        found: list[list[Pixels] | VideoError] = []
        for video, group in groupby(segments, lambda segment: segment.video):
            some = list(group)
            try:
                frames = iter(self.frames(video, [time for segment in some for time in segment.frame_times]))
                found += ([next(frames) for _ in segment.frame_times] for segment in some)
            except VideoError as error:
                found += [error] * len(some)
        return found

    def close(self) -> None:
        self._decoder.close()


def _pixels(data: bytes) -> Pixels:
    return np.array(Image.open(io.BytesIO(data), formats=["jpeg", "webp"]))
