"""A video file as workers are given it, and the fingerprint that names its content."""

from dataclasses import dataclass
from pathlib import Path

from videoprose.common.errors import unreadable_video
from videoprose.common.files import content_digest
from videoprose.extract.settings import Stream
from videoprose.extract.video import VideoInfo


@dataclass(frozen=True)
class Footage:
    path: Path  # absolute, since workers have their own working folder
    fingerprint: str
    info: VideoInfo
    lacking: tuple[Stream, ...] = ()


def fingerprint(path: Path) -> str:
    try:
        return content_digest(path)
    except OSError as error:
        raise unreadable_video(error) from error
