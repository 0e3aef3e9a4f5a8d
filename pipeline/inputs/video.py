"""A video, and a segment of one."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from videoprose.common.errors import VideoError, unreadable_video
from videoprose.common.files import content_digest, digest
from videoprose.common.spans import Cue, Span
from videoprose.extract.video import VideoInfo
from videoprose.models.pretrained.prompt_context import PromptContext
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.inputs.rows import Event
from videoprose.pipeline.inputs.source import UNREADABLE, Source, file_signature


@dataclass(frozen=True)
class Video:
    id: str
    fingerprint: str = ""  # names its content; empty until it has been probed
    split: str | None = None
    captions: tuple[str, ...] = ()
    file: str | None = None  # its name in its source
    info: VideoInfo | None = None
    imported_as: tuple[str, ...] = ()  # its name in each imported stream, where there is no file
    model_labelled: bool = False  # whether a model wrote any of its captions
    events: tuple[tuple[Event, ...], ...] = ()  # each of its captions that has times
    source: Source | None = field(default=None, compare=False)

    @property
    def duration(self) -> float | None:
        return None if self.info is None else self.info.duration

    @property
    def address(self) -> str:
        assert self.source
        assert self.file
        return self.source.address(self.file)

    def unlabelled(self) -> "Video":
        """Return the video as workers get it, so that nothing which describes it can see a reference."""
        return Video(self.id, self.fingerprint, None, (), self.file, self.info, self.imported_as, source=self.source)

    def file_signature(self) -> str:
        return self.source.file_signature(self.file) if self.source and self.file else UNREADABLE

    @contextmanager
    def opened(self) -> Iterator[tuple[Path, VideoInfo]]:
        """Give a local file, once it is known to be unchanged. Work under a wrong fingerprint would mislead."""
        if not (self.source and self.file and self.info):
            raise VideoError("is out of reach")
        with self.source.local_path(self.file) as path:
            if fingerprint(path) != content_of(self.fingerprint):
                raise VideoError("has changed since it was probed; run the command again, from the first stage")
            yield path, self.info

    def failure(self, error: VideoError) -> Record:
        return {"failure": str(error), "stamp": self.file_signature()}

    def still_fails(self, failure: Record) -> bool:
        """Whether a stored failure still applies.

        The same content may have been out of reach, or half-copied, when it failed.
        """
        return "stamp" not in failure or self.file_signature() in (failure["stamp"], UNREADABLE)


@dataclass(frozen=True)
class Segment:
    """What a model describes, a worker is given and a journal records. Times are seconds from the first frame."""

    video: Video
    start: float = 0
    end: float | None = None  # None is the video's own
    frame_times: tuple[float, ...] = ()  # of the frames that a model is shown
    context: PromptContext = PromptContext()  # noqa: RUF009 - it is immutable

    @property
    def span(self) -> Span:
        return self.start, self.end or self.video.duration or 0

    @property
    def is_whole(self) -> bool:
        return self.start == 0 and self.end in (None, self.video.duration)

    @property
    def key(self) -> str:
        if self.is_whole and not self.frame_times:
            return self.video.fingerprint
        return digest([self.video.fingerprint, self.start, self.end, self.frame_times])

    @property
    def times_within(self) -> list[float]:
        """The times of its frames, counted from its own start."""
        return [time - self.start for time in self.frame_times]

    def words_in(self, cues: Sequence["Cue | ScreenText"]) -> str:
        """Return the text of the cues that overlap it. They must be in order, and on a player's clock."""
        clock = self.video.info.start if self.video.info else 0
        first = max(0, bisect_right(cues, clock + self.start, key=lambda cue: cue[1]) - 1)
        end = bisect_left(cues, clock + (self.end or math.inf), key=lambda cue: cue[1])
        return " ".join(cue[0] for cue in cues[first:end] if cue[2] > clock + self.start)

    def share_of_video(self, share: float) -> float:
        """Convert a position in the segment, from 0 to 1, to a position in the whole video."""
        duration = self.video.duration
        if self.is_whole or not duration:
            return share
        return round((self.start + share * ((self.end or duration) - self.start)) / duration, 9)


class Transcript(NamedTuple):
    cues: tuple[Cue, ...]  # in order, on a player's clock
    language: str | None


class ScreenText(NamedTuple):
    text: str
    start: float  # on a player's clock
    end: float
    is_title_card: bool = False


class Shot(NamedTuple):
    """A span that was cut to the frame, or that the user gave, as it was measured."""

    start: float  # seconds from the first frame
    end: float
    measures: dict[str, float | str]
    signature: str  # see models/duplicates.py


def content_of(fingerprint: str) -> str:
    """Return a fingerprint without its suffix.

    A fingerprint has an addition after a + where the work that was done under the plain one is wrong.
    """
    return fingerprint.partition("+")[0]


def fingerprint(path: Path) -> str:
    try:
        return _fingerprint(path, file_signature(path), path.stat().st_ctime_ns)
    except OSError as error:
        raise unreadable_video(error) from error


@lru_cache(8)  # or a long video would be read whole for each of its segments
def _fingerprint(path: Path, *_signatures: object) -> str:
    return content_digest(path)
