"""A summary in words, for the terminal and for the page."""

import re
import textwrap
from collections.abc import Iterator
from datetime import datetime

from videoprose.common.wording import plural
from videoprose.models.objects.detections import ANIMALS, PEOPLE, VEHICLES
from videoprose.models.text.paragraphs import player_time
from videoprose.pipeline.summary.counting import CameraSummary, Counts, Sighting, Summary
from videoprose.pipeline.summary.unusual import FEWEST_TO_COMPARE

MOST_UNUSUAL = 20  # that are shown for a camera
WIDTH = 120


def summary_text(summary: Summary) -> str:
    lines = [title(summary)]
    for camera in summary.cameras:
        lines += ["", f"{camera_name(camera)}: {coverage(camera)}", *(f"  {line}" for line in _camera_lines(camera))]
    if not summary.cameras:
        lines += ["", "There is no footage."]
    for note in summary.notes:
        lines += ["", *textwrap.wrap(note, WIDTH, break_on_hyphens=False)]
    return "\n".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", line) for line in lines)  # a terminal would obey these


def title(summary: Summary) -> str:
    return f"Summary of {' and '.join(summary.where) or 'all recordings'}"


def camera_name(camera: CameraSummary) -> str:
    return camera.camera or "(no known camera)"


def coverage(camera: CameraSummary) -> str:
    """Say how much footage there is, and from when."""
    if not camera.recordings:
        return "no footage in this period"
    parts = [plural(camera.recordings, "recording"), f"{length(camera.total.footage_seconds)} of footage"]
    if camera.hours:
        days = dict.fromkeys(f"{hour:%Y-%m-%d}" for hour in (min(camera.hours), max(camera.hours)))
        parts.append(" to ".join(days))
        if camera.recordings_untimed:
            parts.append(f"apart from {plural(camera.recordings_untimed, 'recording')} with no clock time")
    return ", ".join(parts)


def totals(camera: CameraSummary) -> str:
    """Say how many appearances there are, and how much of the footage they were counted in."""
    text = appearances(camera.total)
    if camera.parked_vehicles:
        text += f", and up to {plural(camera.parked_vehicles, 'parked vehicle')}"
    if camera.total.counted_seconds and camera.recordings_not_counted:
        missing = plural(camera.recordings_not_counted, "recording is", "recordings are")
        text += f", in {length(camera.total.counted_seconds)} of the footage; {missing} not counted"
    return text[0].upper() + text[1:]


def appearances(counts: Counts) -> str:
    if not counts.counted_seconds:
        return "people and vehicles not counted"
    people, vehicles, animals = (counts.by_group[group] for group in (PEOPLE, VEHICLES, ANIMALS))
    return f"{plural(people, 'appearance')} of people, {vehicles:,} of vehicles, {animals:,} of animals"


def hour_line(hour: datetime, counts: Counts) -> str:
    footage = length(counts.counted_seconds or counts.footage_seconds)
    return f"{hour:%Y-%m-%d %H}:00-{hour.hour + 1:02d}:00: {appearances(counts)}, in {footage} of footage"


def when(event: Sighting) -> str:
    return event.clock_time[:19].replace("T", " ") or "no clock time"


def place(event: Sighting) -> str:
    return f"{event.video} at {player_time(event.timestamp[0])}"


def unusual_heading(camera: CameraSummary) -> str:
    if len(camera.unusual) > MOST_UNUSUAL:
        return f"{len(camera.unusual):,}, of which these are the latest {MOST_UNUSUAL}; --json lists all"
    if camera.unusual:
        return str(len(camera.unusual))
    if not camera.total.counted_seconds:
        return "not judged"
    has_enough = max(camera.total.by_group.values(), default=0) >= FEWEST_TO_COMPARE
    return "none by the rule below" if has_enough else "too few appearances to judge"


def length(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours:,} h {minutes} min" if hours else f"{minutes} min"


def _camera_lines(camera: CameraSummary) -> Iterator[str]:
    if not camera.recordings:
        return
    yield totals(camera)
    yield f"Events: {camera.total.events:,}"
    if camera.busiest_hours:
        yield "Busiest hours:"
        yield from (f"  {hour_line(hour, camera.hours[hour])}" for hour in camera.busiest_hours)
    yield f"Unusual: {unusual_heading(camera)}"
    for event in camera.unusual[-MOST_UNUSUAL:]:
        yield f"  {when(event)}  {event.reason}"
        yield f"    {place(event)}. {event.sentence}".rstrip()
