"""manifest.jsonl: everything that later stages know about each video."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from videoprose.common.errors import UserError, check_format_version
from videoprose.common.files import read_text
from videoprose.extract.video import VideoInfo

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Video:
    id: str
    fingerprint: str
    split: str | None = None
    captions: tuple[str, ...] = ()
    file: str | None = None  # inside the videos folder
    info: VideoInfo | None = None
    imported_as: tuple[str, ...] = ()  # its name in each imported stream, where there is no file
    model_labelled: bool = False  # whether a model wrote any of its captions

    @property
    def duration(self) -> float | None:
        return None if self.info is None else self.info.duration


def manifest_records(videos: Iterable[Video]) -> list[dict[str, Any]]:
    return [
        {
            "format_version": FORMAT_VERSION,
            **vars(video),
            "duration": video.duration,
            "info": video.info and vars(video.info),
        }
        for video in sorted(videos, key=lambda video: video.id)
    ]


def read_manifest(path: Path, most: int | None = None) -> list[Video]:
    videos = []
    for number, line in enumerate(read_text(path).split("\n", most or -1)[:-1], 1):
        try:
            record = json.loads(line)
            check_format_version(record.get("format_version"), FORMAT_VERSION, path)
            videos.append(
                Video(
                    id=record["id"],
                    fingerprint=record["fingerprint"],
                    split=record["split"],
                    captions=tuple(record["captions"]),
                    file=record["file"],
                    info=record["info"] and VideoInfo(**record["info"]),
                    imported_as=tuple(record["imported_as"]),
                    model_labelled=record.get("model_labelled", False),
                )
            )
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(f"{path} is damaged at line {number}. Delete it, and run from raw_videos.") from error
    return videos
