"""What an assistant must know before it asks: the date, the cameras, the period that is covered, and the fields."""

from datetime import datetime

from videoprose.common.wording import plural
from videoprose.models.objects.detections import GROUPS
from videoprose.models.pretrained.question_forms import form_of
from videoprose.pipeline.inputs.clock import ClockStart, zone_named
from videoprose.pipeline.inputs.values import COUNT, YES_OR_NO
from videoprose.pipeline.outputs.caption_folder import CaptionFolder
from videoprose.pipeline.outputs.catalog import Catalog
from videoprose.pipeline.outputs.database import as_text
from videoprose.pipeline.outputs.facts import DUPLICATES, OF_THE_RECORDING, PROBABILITY, field_type, is_computed
from videoprose.pipeline.queries.records import Record
from videoprose.pipeline.summary.counting import failed_videos, failure_note

MOST_LISTED = 100  # cameras, and fields
NO_FOOTAGE = "No footage is known to lie in this period, so nothing can be said of it."


class Camera(Record):
    camera: str | None
    """Its name, or null for videos that have none."""
    recordings: int
    """How many videos are its."""
    first: str | None
    """When its first recording starts. There may be gaps between this and `last`."""
    last: str | None
    """When its last recording ends. Nothing is known of any later time."""


class Overview(Record):
    now: str
    """The date and the time, in `time_zone`."""
    weekday: str
    """Today's."""
    time_zone: str
    """That of the clock times, and of `today` in a condition."""
    videos: int
    """How many are captioned."""
    cameras: list[Camera]
    """By name."""
    fields: dict[str, str]
    """What conditions can name beside video, camera, date, time and clock, with the values that each takes."""
    notes: list[str]
    """What is missing or in doubt."""


def overview_of(folder: CaptionFolder) -> Overview:
    catalog = folder.catalog
    zone, cameras, fields = time_zone(catalog), _cameras(catalog), _fields(catalog)
    now, untimed = local_now(catalog), catalog.count() - catalog.moments.count_with_clock_time()
    notes = folder_notes(folder)
    if untimed:
        notes.append(
            f"{plural(untimed, 'video has', 'videos have')} no clock time, and so can't be placed in a period."
        )
    if catalog.moments.has_clock_times() and not zone:
        notes.append("No time zone was set for the cameras. `now` is this machine's time, which may not be theirs.")
    if not GROUPS.keys() & fields.keys():
        notes.append("People and vehicles were not counted. `pipeline caption --objects` would count them.")
    for kind, listed in (("cameras", cameras), ("fields", fields)):
        if len(listed) > MOST_LISTED:
            notes.append(f"Only {MOST_LISTED} of the {len(listed)} {kind} are listed.")
    return Overview(
        now=now.isoformat(timespec="seconds"),
        weekday=now.strftime("%A"),
        time_zone=zone or f"{now.tzname()}, this machine's",
        videos=catalog.count(),
        cameras=cameras[:MOST_LISTED],
        fields=dict(list(fields.items())[:MOST_LISTED]),
        notes=notes,
    )


def folder_notes(folder: CaptionFolder) -> list[str]:
    """Return what any count of this folder may be missing."""
    notes = [f"A person's edits may be missing. {trouble}" for trouble in folder.troubles()]
    failed = failed_videos(folder)
    if failed:
        notes.append(failure_note(failed))
    return notes


def time_zone(catalog: Catalog) -> str:
    """Return the zone that was set for the latest recording, or ""."""
    found = catalog.rows("SELECT zone FROM recordings WHERE start NOT NULL ORDER BY start DESC LIMIT 1")
    return str(found[0][0]) if found else ""


def local_now(catalog: Catalog) -> datetime:
    zone = time_zone(catalog)
    return datetime.now(zone_named(zone)) if zone else datetime.now().astimezone()


def _cameras(catalog: Catalog) -> list[Camera]:
    firsts = catalog.rows("SELECT camera, count(*), min(start) FROM recordings GROUP BY 1 ORDER BY 1")
    # With one max(), SQLite takes the other columns from the row that has it.
    lasts = catalog.rows("SELECT max(start), zone, duration FROM recordings GROUP BY camera ORDER BY camera")
    cameras = []
    for (name, count, first), (start, zone, duration) in zip(firsts, lasts, strict=False):
        end = ClockStart(start, "", zone).after(duration or 0).isoformat(timespec="seconds") if start else None
        cameras.append(Camera(camera=as_text(name) or None, recordings=count, first=first, last=end))
    return cameras


def _fields(catalog: Catalog) -> dict[str, str]:
    fields = {"checked": "yes if a person wrote or confirmed the sentence, or else no", "length": "seconds"}
    for name in catalog.moments.observed_columns():
        if name not in (*OF_THE_RECORDING, DUPLICATES, "camera") and not name.endswith(PROBABILITY):
            fields[name] = _values_of(name)
    return fields | dict.fromkeys(catalog.own_columns(), "whatever a person typed")


def _values_of(name: str) -> str:
    if name in GROUPS:
        return "a number: the most in view at once"
    if is_computed(name):
        return "a number"
    by_type = {YES_OR_NO: "yes, no or unsure", COUNT: "a whole number, or unsure"}
    return by_type.get(field_type(name)) or ", ".join(form_of(name).options) or "the model's own words"
