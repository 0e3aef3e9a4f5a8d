"""A video file as workers are given it, and the fingerprint that names its content."""

from dataclasses import dataclass
from pathlib import Path

from videoprose.common.errors import VideoError, unreadable_video
from videoprose.common.files import content_digest
from videoprose.extract.settings import Stream
from videoprose.extract.video import VideoInfo
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.inputs.scan import UNREADABLE, stamp


@dataclass(frozen=True)
class Footage:
    path: Path  # absolute, since workers have their own working folder
    fingerprint: str
    info: VideoInfo
    lacking: tuple[Stream, ...] = ()

    def check_unchanged(self) -> None:
        """Work filed under the wrong fingerprint would mislead every run that finds it."""
        if fingerprint(self.path) != self.fingerprint:
            raise VideoError("has changed since it was probed; run again from the start")

    def failure(self, error: VideoError) -> Record:
        return {"failure": str(error), "stamp": stamp(self.path)}

    def still_fails(self, failure: Record) -> bool:
        """The same content may have been out of reach, or half-copied, when it failed."""
        return "stamp" not in failure or stamp(self.path) in (failure["stamp"], UNREADABLE)


def fingerprint(path: Path) -> str:
    try:
        return content_digest(path)
    except OSError as error:
        raise unreadable_video(error) from error
