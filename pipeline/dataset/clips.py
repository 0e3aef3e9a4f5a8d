"""Cutting clips, exact to the frame, on the executors."""

import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from videoprose.common.errors import UsageError, VideoError, examples
from videoprose.common.files import content_digest, digest, replacing_file
from videoprose.common.memory import keep_freed_memory
from videoprose.extract.decoder_process import DecoderProcess
from videoprose.extract.video import SAMPLE_RATE, Pixels, Planar, Samples, VideoInfo
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.op import Needs, Op
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.engine.worker import Worker
from videoprose.pipeline.inputs.video import Video

VERSION = 1  # raised when the same inputs would give another clip
LARGEST_SIDE, HIGHEST_RATE = 8192, 240
X264 = {"preset": "veryfast", "crf": "18"}
CLIPS_PER_CHUNK = 32  # those of one video share a pass over it


@dataclass(frozen=True)
class Shape:
    """With neither, a clip is as its video is."""

    size: str | None = None  # the shorter side, or WIDTHxHEIGHT
    rate: float | None = None

    def __post_init__(self) -> None:
        if self.size and not (self.sides and all(16 <= side <= LARGEST_SIDE and not side % 2 for side in self.sides)):
            raise UsageError(f"--size takes the shorter side, or such as 832x480: even, from 16 to {LARGEST_SIDE}.")
        if self.rate is not None and not 0.01 <= self.rate <= HIGHEST_RATE:
            raise UsageError(f"--fps takes a number above 0, up to {HIGHEST_RATE}.")

    @property
    def sides(self) -> tuple[int, ...]:
        found = re.fullmatch(r"(\d{1,5})(?:p|[x×:](\d{1,5}))?", (self.size or "").strip(), re.I)
        return tuple(int(each) for each in found.groups() if each) if found else ()


class Clip(NamedTuple):
    video: Video
    start: float  # on a player's clock
    end: float

    @property
    def name(self) -> str:
        """Without a dot, at which WebDataset ends a name."""
        plain = re.sub(r"[^\w-]", "_", self.video.id).encode()[:150].decode(errors="ignore").lstrip("_-")
        mark = f"-{digest(self.video.id)[:8]}" * (plain != self.video.id or plain != plain.lower())
        return f"{plain}{mark}_{round(1000 * self.start):08d}-{round(1000 * self.end):08d}".lstrip("-")


Placed = tuple[str, Clip]  # with its file, inside the folder


class ClipFolder:
    """A folder of clips. Its journal says what each file holds now."""

    def __init__(self, run: Run, journal: Path, folder: Path, shape: Shape, deadline: float) -> None:
        self.journal, self._folder, self._shape = run.journal(journal), folder.absolute(), shape
        self.op: Op[Placed] = Op(
            label="clips",
            journal=journal,
            key=lambda placed: placed[0],
            name=lambda placed: placed[1].video.id,
            group=lambda placed: placed[1].video.id,
            process=partial(cut_clips, self._folder, shape, deadline),
            needs=Needs(chunk_size=CLIPS_PER_CHUNK, ray_above=2e9),
            size=lambda placed: _pixels(placed[1]),
            unit="clip",
            fields=frozenset({"made from", "bytes"}),
            is_valid=self._is_valid,
        )
        self.made: dict[str, Record] = {}  # by file, the clips that are wanted and there

    def _is_valid(self, placed: Placed, record: Record) -> bool:
        path = self._folder / placed[0]
        is_whole = path.is_file() and path.stat().st_size == record.get("bytes")
        return is_whole and record["made from"] == _made_from(placed[1], self._shape)

    def set_aside_edited(self, names: Iterable[str]) -> None:
        """Of files that are about to be replaced or removed, one of another size than we wrote is someone's work."""
        kept = []
        for name in names:
            path, record = self._folder / name, self.journal.records.get(name, {})
            if "video" in record and path.is_file() and path.stat().st_size != record["bytes"]:
                kept.append(path.rename(f"{path}.edited-{content_digest(path)[:8]}").name)
        if kept:
            log.warning("%d clips were not as we wrote them, and are kept aside: %s", len(kept), examples(kept))


def cut_clips(folder: Path, shape: Shape, deadline: float, worker: Worker, chunk: Sequence[Placed]) -> list[Record]:
    return ClipEncoder(folder, shape, worker.load(DecoderProcess, deadline), worker.device.threads).run(chunk)


class ClipEncoder:
    def __init__(self, folder: Path, shape: Shape, decoder: DecoderProcess, threads: int) -> None:
        from videoprose.extract.encoding import Encoding, encode

        keep_freed_memory()  # or fetching each frame's pages anew is a fifth of the work
        self._folder, self._shape, self._decoder = folder, shape, decoder
        how = Encoding("mp4", {}, "libx264", X264 | {"threads": str(threads)}, "aac")
        self._encode = partial(encode, how=how)

    def run(self, chunk: Sequence[Placed]) -> list[Record]:
        records: dict[str, Record] = {}
        for some in _passes(chunk):
            try:
                for name, record in self._cut(some):
                    records[name] = record
            except VideoError as error:
                records = {name: {"failure": str(error)} for name, _ in some} | records
        return [records[name] for name, _ in chunk]

    def _cut(self, clips: Sequence[Placed]) -> Iterator[tuple[str, Record]]:
        with clips[0][1].video.opened() as (path, info):
            rate = Fraction(self._shape.rate or 1 / info.step).limit_denominator(1001)
            spans = [info.frames_between(clip.start - info.start, clip.end - info.start) for _, clip in clips]
            times = [_times(span, info, self._shape.rate) for span in spans]
            sounds = [
                self._sound(path, info, span[0], len(some) / rate) for span, some in zip(spans, times, strict=True)
            ]
            every = np.maximum.accumulate(np.concatenate(times)).tolist()
            with closing(self._frames(path, info, every)) as frames:
                for (name, clip), some, sound in zip(clips, times, sounds, strict=True):
                    with replacing_file(self._folder / name) as file:
                        self._encode(file, frames=islice(frames, len(some)), rate=rate, sound=sound)
                    size = (self._folder / name).stat().st_size
                    made_from = {"video": clip.video.id, "made from": _made_from(clip, self._shape)}
                    yield name, made_from | {"bytes": size, "frames": len(some)}
                next(frames, None)  # or the decoder would be ended, as one that still has frames to send

    def _frames(self, path: Path, info: VideoInfo, times: list[float]) -> Generator[Pixels | Planar, None, None]:
        """To a width and a height, a frame is scaled until it covers them, and cropped about its centre."""
        if len(sides := self._shape.sides or (LARGEST_SIDE,)) == 1:
            yield from self._decoder.frames_to_encode(path, info, times, sides[0])
            return
        side = round(min(info.width, info.height) * max(sides[0] / info.width, sides[1] / info.height))
        with closing(self._decoder.frames(path, info, times, side)) as frames:
            yield from (np.asarray(ImageOps.fit(Image.fromarray(each), (sides[0], sides[1]))) for each in frames)

    def _sound(self, path: Path, info: VideoInfo, first: int, seconds: Fraction) -> Samples | None:
        start = info.start + first * info.step
        with suppress(VideoError):  # the picture is of use without it
            heard = next(self._decoder.sounds(path, info, start, start + seconds), None) if info.has_sound else None
            return None if heard is None else np.pad(heard, (0, max(0, round(seconds * SAMPLE_RATE) - len(heard))))
        return None


def _passes(chunk: Sequence[Placed]) -> Iterator[list[Placed]]:
    """Runs of one video's clips that don't overlap."""
    run: list[Placed] = []
    for name, clip in chunk:
        if run and (run[-1][1].video != clip.video or run[-1][1].end > clip.start):
            yield run
            run = []
        run.append((name, clip))
    yield run


def _times(span: tuple[int, int], info: VideoInfo, rate: float | None) -> list[float]:
    first, length = span[0], span[1] - span[0]
    count = max(1, int(length * info.step * rate + 1e-3)) if rate else length
    stride = 1 / (rate * info.step) if rate else 1
    return [info.middle_of(first + min(int((number + 0.5) * stride), length - 1)) for number in range(count)]


def _pixels(clip: Clip) -> float:
    info = clip.video.info
    return info.width * info.height * (clip.end - clip.start) / info.step if info else 0


def _made_from(clip: Clip, shape: Shape) -> str:
    return digest([VERSION, clip.video.fingerprint, clip.start, clip.end, shape.sides, shape.rate])
