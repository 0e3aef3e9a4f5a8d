"""A summary as one HTML page that needs no other file: a timeline for each camera, and frames of some appearances."""

import base64
import io
from collections.abc import Iterator
from contextlib import closing
from datetime import date, datetime, time
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from videoprose.common.errors import UsageError, VideoError
from videoprose.common.files import write_text
from videoprose.pipeline.inputs.frames import ChosenFrames, FrameReader
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.search.library import Library
from videoprose.pipeline.settings.common import CommonSettings
from videoprose.pipeline.summary import text
from videoprose.pipeline.summary.counting import CameraSummary, Sighting, Summary

PAGE = "summary.html"
SIGNATURE = b'<meta name="generator" content="videoprose summary">'
FRAME_SIZE, QUALITY = (480, 480), 70


class Cell(NamedTuple):
    """An hour that has footage."""

    appearances: int | None  # None if none of the footage has tracks
    shade: float  # from 0 to 1, for the camera's busiest hour
    coverage: float  # the share of the hour that was counted
    is_unusual: bool
    description: str


class Day(NamedTuple):
    day: date
    days_skipped: int  # without footage, before it
    cells: list[Cell | None]  # for each hour; None where there is no footage


def check_free(path: Path) -> None:
    """Refuse to replace a file that is no summary."""
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Give --html a file's name, such as {path / PAGE}.")
    if path.exists():
        with path.open("rb") as file:
            if SIGNATURE not in file.read(1000):
                raise UsageError(f"{path} is not a summary, and would be replaced. Name another file with --html.")


def write_page(path: Path, summary: Summary, library: Library, config: CommonSettings) -> None:
    events = [event for camera in summary.cameras for event in camera.unusual[-text.MOST_UNUSUAL :] + camera.latest]
    frames = dict(_frames(events, library, config)) if library.shows_thumbnails() else {}
    environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    template = environment.get_template(PAGE)
    write_text(path, template.render(summary=summary, text=text, timeline=timeline, frames=frames))


def timeline(camera: CameraSummary) -> list[Day]:
    """Return a row for each day that has footage."""
    most = max((counts.by_group.total() for counts in camera.hours.values()), default=0)
    unusual_hours = {event.clock_time[:13] for event in camera.unusual}

    def cell(hour: datetime) -> Cell | None:
        counts = camera.hours.get(hour)
        if counts is None:
            return None
        total = counts.by_group.total()
        return Cell(
            appearances=total if counts.counted_seconds else None,
            shade=total / max(most, 1),
            coverage=min(1, counts.counted_seconds / 3600),
            is_unusual=hour.isoformat()[:13] in unusual_hours,
            description=text.hour_line(hour, counts),
        )

    rows: list[Day] = []
    for day in sorted({hour.date() for hour in camera.hours}):
        skipped = (day - rows[-1].day).days - 1 if rows else 0
        rows.append(Day(day, skipped, [cell(datetime.combine(day, time(hour))) for hour in range(24)]))
    return rows


def _frames(events: list[Sighting], library: Library, config: CommonSettings) -> Iterator[tuple[Sighting, str]]:
    """Yield each event that has a frame, with its data URL. Stored frames outlast a video that was deleted."""
    store = library.frame_store(config)
    chosen = ChosenFrames(store)
    with closing(FrameReader(store)) as reader:
        for event in events:
            caption = library.folder.catalog.predicted(event.video)
            if not (caption and caption.fingerprint):
                continue
            video = library.video(event.video)
            if video is None or video.fingerprint != caption.fingerprint or (video.source and video.source.is_remote):
                video = Video(event.video, caption.fingerprint)  # which gives stored frames only
            start, end = (each - caption.start for each in event.timestamp)
            middle = (start + end) / 2
            seconds = min(chosen.between(video, start, end), key=lambda each: abs(each - middle), default=middle)
            try:
                (pixels,) = reader.frames(video, [seconds])
            except VideoError:  # the page says that there is no frame
                continue
            image, buffer = Image.fromarray(pixels), io.BytesIO()
            image.thumbnail(FRAME_SIZE)
            image.save(buffer, "webp", quality=QUALITY)
            yield event, "data:image/webp;base64," + base64.b64encode(buffer.getvalue()).decode()
