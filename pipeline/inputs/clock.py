"""When a recording started by the wall clock, and which camera made it.

A time comes from the file's name or else from its metadata. The time at which the file was last changed is no source,
since copying changes it. A time has an offset from UTC only where that is known.
"""

import re
from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import cache
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from pydantic import field_validator

from videoprose.common.settings import Settings
from videoprose.pipeline.inputs.cameras import camera_of
from videoprose.pipeline.inputs.clock_names import compile_pattern, read_name
from videoprose.pipeline.inputs.clock_tags import TagReading, read_tags

NAME, PATTERN, METADATA = "name", "pattern", "metadata"  # the sources of a time
# Why a time that a file holds was not used.
AMBIGUOUS, CONVERTED, IMPOSSIBLE = "ambiguous", "converted", "impossible"

SAME_TIME = timedelta(minutes=2)  # a name and the metadata are not written at the same instant
LARGEST_OFFSET, OFFSET_STEP = timedelta(hours=14), timedelta(minutes=15)
UNSET_DAYS = (date(1980, 1, 1), date(2000, 1, 1), date(2001, 1, 1))  # where clocks start, as do 1904 and 1970
MOST_PATTERNS = 20


class ClockSettings(Settings):
    """How `caption` finds the wall-clock time and the camera of each recording."""

    timezone: str | None = None
    """The cameras' time zone, such as Europe/Berlin or +01:00. With null, a name's time stays as it is written."""
    patterns: tuple[str, ...] = ()
    """How paths hold the time and the camera, such as {camera}_%d-%m-%Y_%H%M%S. --name-pattern sets them."""
    names: Literal["local", "utc", "ignore"] = "local"
    """How to take a time in a file's name that has no offset."""
    metadata: Literal["utc", "local", "ignore"] = "utc"
    """How to take the creation time in a file's metadata. The standard says UTC, but many cameras write local time."""
    marks: Literal["start", "end"] = "start"
    """Whether a file's time is that of the recording's start or of its end."""

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, given: str | None) -> str | None:
        return None if given is None else _zone_name(given.strip())

    @field_validator("patterns")
    @classmethod
    def _are_patterns(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        if len(patterns) > MOST_PATTERNS:
            raise ValueError(f"the limit is {MOST_PATTERNS} patterns")
        for pattern in patterns:
            compile_pattern(pattern)
        return patterns


class ClockStart(NamedTuple):
    """The wall-clock time at which a recording starts."""

    time: str  # ISO 8601
    source: str
    zone: str = ""  # as the user named it
    note: str = ""  # a reason to doubt the time

    def after(self, seconds: float) -> datetime:
        """Return the wall-clock time so much later, by which the clocks may have been changed."""
        start = datetime.fromisoformat(self.time)
        later = start + timedelta(seconds=seconds)
        return later.astimezone(zone_named(self.zone)) if start.tzinfo and self.zone else later

    @property
    def described_source(self) -> str:
        return f"{self.source}; {self.note}" if self.note else self.source


class Recording(NamedTuple):
    start: ClockStart | None
    camera: str
    is_camera_named: bool  # by a pattern or a recorder's layout, and not just by some folder
    passed_over: str = ""  # why a time that the file holds was not used


def read_recording(
    path: str, file: str, tags: Mapping[str, str], duration: float, settings: ClockSettings
) -> Recording:
    """Find a recording's start and camera. `path` is absolute or an address, and ends in `file`."""
    name = read_name(path, settings.patterns)
    tag = TagReading() if settings.metadata == "ignore" else read_tags(tags)
    named = None if settings.names == "ignore" else name.time
    if named and not named.tzinfo and settings.names == "utc":
        named = named.replace(tzinfo=UTC)
    tagged = tag.time
    if tagged and settings.metadata == "local" and not tag.has_own_offset:
        tagged = tagged.replace(tzinfo=None)

    length, start = timedelta(seconds=duration), None
    if named and _is_possible(named):
        source = PATTERN if name.is_by_pattern else NAME
        witness = tag._replace(time=tagged if tagged and _is_possible(tagged) else None)
        named, note = _checked_against(named, witness, length, settings.timezone)
        start = _clock_start(named, length if settings.marks == "end" else timedelta(), source, note, settings.timezone)
    elif tagged and _is_possible(tagged):
        is_of_end = settings.marks == "end" or tag.is_of_end
        before = length if is_of_end else timedelta()
        start = _clock_start(tagged, before, METADATA, "", settings.timezone)

    if name.is_ambiguous and settings.names != "ignore":
        passed_over = AMBIGUOUS
    elif start is None and tag.is_of_conversion:
        passed_over = CONVERTED
    elif start is None and (named or tagged):
        passed_over = IMPOSSIBLE
    else:
        passed_over = ""
    return Recording(start, camera_of(path, file, name), bool(name.camera), passed_over)


@cache
def zone_named(name: str) -> tzinfo:
    if name[0] in "+-":
        zone = datetime.strptime(name, "%z").tzinfo
        assert zone
        return zone
    return ZoneInfo(name)


def _zone_name(given: str) -> str:
    """Return a zone's standard spelling. An abbreviation is refused: EST has no summer time, and IST has three uses."""
    offset = re.fullmatch(r"(?:UTC|GMT)?([-+])(0?\d|1[0-4])(?::?([0-5]\d))?", given, re.IGNORECASE)
    if offset:
        return f"{offset[1]}{int(offset[2]):02d}:{offset[3] or '00'}"
    if given.upper() in ("UTC", "GMT", "Z"):
        return "UTC"
    wanted = given.casefold().replace(" ", "_")
    zones = sorted(name for name in available_timezones() if "/" in name)
    for name in zones:
        if name.casefold() == wanted:
            return name
    example = next((name for name in zones if name.casefold().endswith(f"/{wanted}")), "Europe/Berlin")
    raise ValueError(f"it should be a time zone such as {example}, or UTC, or an offset such as +01:00")


def _is_possible(time: datetime) -> bool:
    """Whether a time may be a recording's, and not that of a clock which was never set."""
    day = time.date()
    return day.year > 1970 and day not in UNSET_DAYS and day <= date.today() + timedelta(days=2)


def _checked_against(named: datetime, tag: TagReading, length: timedelta, zone: str | None) -> tuple[datetime, str]:
    """Return a name's time, with the offset that the metadata confirms if any, and a note if the two disagree."""
    tagged = tag.time
    if tagged is None:
        return named, ""

    def is_near(difference: timedelta) -> bool:  # either may be of the start or of the end
        return any(abs(abs(difference) - expected) <= SAME_TIME for expected in (timedelta(), length))

    on_the_wall = tagged.replace(tzinfo=None) - named.replace(tzinfo=None)
    if tag.has_own_offset and not named.tzinfo and is_near(on_the_wall):
        return named.replace(tzinfo=tagged.tzinfo), ""
    instants = [named] if named.tzinfo else _instants(named, zone)
    if tagged.tzinfo:
        confirmed = [each for each in instants if is_near(tagged - each.astimezone(UTC))]
        if confirmed:
            return min(confirmed, key=lambda each: abs(tagged - each.astimezone(UTC))), ""
    if is_near(on_the_wall):  # the camera writes local time as if it were UTC
        return named, ""
    if not instants and not tag.has_own_offset:  # then any zone's offset explains a difference
        steps = LARGEST_OFFSET // OFFSET_STEP
        if any(is_near(on_the_wall - step * OFFSET_STEP) for step in range(-steps, steps + 1)):
            return named, ""
    return named, f"its metadata says {tagged.isoformat(timespec='seconds')}"


def _instants(wall: datetime, zone: str | None) -> list[datetime]:
    """List the instants at which a zone's clocks show this time: none if they skip it, and two if they repeat it."""
    if zone is None:
        return []
    candidates = (wall.replace(tzinfo=zone_named(zone), fold=fold) for fold in (0, 1))
    real = (each for each in candidates if each.astimezone(UTC).astimezone(each.tzinfo).replace(tzinfo=None) == wall)
    return list({each.utcoffset(): each for each in real}.values())


def _clock_start(time: datetime, before: timedelta, source: str, note: str, zone: str | None) -> ClockStart:
    """Return the start that lies so long `before` a time, as it is shown: in the user's zone, if they named one.

    Otherwise a time in UTC is shown in this machine's zone, and any other as it was written.
    """
    if zone and not time.tzinfo:
        instants = _instants(time, zone)
        if len(instants) == 1:
            time = instants[0]
        else:
            doubt = f"the clocks of {zone} {'repeat' if instants else 'skip'} this time, so its offset is unknown"
            note = "; ".join(filter(None, [doubt, note]))
    if time.tzinfo:
        own_zone = None if time.tzname() == "UTC" else time.tzinfo
        start = (time.astimezone(UTC) - before).astimezone(zone_named(zone) if zone else own_zone)
    else:
        start = time - before
    return ClockStart(start.isoformat(timespec="seconds"), source, zone or "", note)
