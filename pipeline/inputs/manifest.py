"""manifest.jsonl: everything that later stages know about each video."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from videoprose.common.errors import UserError, check_format_version
from videoprose.common.files import read_text
from videoprose.extract.video import VideoInfo
from videoprose.pipeline.inputs.rows import Event
from videoprose.pipeline.inputs.source import Source
from videoprose.pipeline.inputs.video import Video

FORMAT_VERSION = 1


def manifest_records(videos: Iterable[Video]) -> list[dict[str, Any]]:
    return [
        {
            "format_version": FORMAT_VERSION,
            **{name: value for name, value in vars(video).items() if name != "source"},
            "duration": video.duration,
            "info": video.info and vars(video.info),
        }
        for video in sorted(videos, key=lambda video: video.id)
    ]


def read_manifest(path: Path, most: int | None = None, source: Source | None = None) -> list[Video]:
    """Read a manifest's videos.

    It holds no address, so that a project can move: `source` is where its files lie now.
    """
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
                    events=tuple(tuple(Event(*each) for each in caption) for caption in record.get("events", ())),
                    source=source,
                )
            )
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(f"{path} is damaged at line {number}. Delete it, and run from raw_videos.") from error
    return videos
