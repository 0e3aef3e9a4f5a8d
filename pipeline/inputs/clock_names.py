"""Reading a recording's time from its path: by the ways in which recorders name files, or by a user's pattern."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from functools import cache
from typing import NamedTuple

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
LONGEST_PATTERN, MOST_WILDCARDS = 200, 4
EXAMPLE_PATTERN = "{camera}_%d-%m-%Y_%H%M%S"

_YEAR, _MONTH, _DAY = r"(?P<year>(?:19|20)\d\d)", r"(?P<month>\d\d)", r"(?P<day>\d\d)"
_DATE = rf"(?<!\d){_YEAR}[-_.]?{_MONTH}[-_.]?{_DAY}"
_BEFORE_TIME = r"(?:[-_,\s]{1,3}|\s(?:at|um|à)\s)"
_HALF_OF_DAY = r"(?:\s?(?P<half>[ap])m(?![a-z]))?"
_COMPACT_TIME = r"(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d)(?:\d{3})?(?!\d)"
_SEPARATED_TIME = rf"(?P<hour>\d\d?)[-_.:h](?P<minute>\d\d)(?:[-_.:m](?P<second>\d\d))?(?!\d){_HALF_OF_DAY}"
_OFFSET = r"[-+][01]\d:?(?:00|30|45)"
# A bare -0500 is more often a counter than an offset, unless the time is written in ISO 8601's way, after a T.
_BARE_OFFSET = rf"(?(iso)|(?!-)){_OFFSET}"
_NAMED_OFFSET = rf"[ _]?(?:UTC|GMT)(?:{_OFFSET}|[-+][01]?\d)?"
_ZONE = rf"(?:\.\d{{1,6}})?(?:(?P<offset>Z|{_BARE_OFFSET}|{_NAMED_OFFSET})(?![a-z\d]))?"
_PREFIX = r"(?P<prefix>[^/]*?)"
_REST = r"[^/]*$"

# Each is matched against the end of a path without its extension. The first that gives a time holds.
_LAYOUTS = [
    re.compile(layout, re.IGNORECASE)
    for layout in (
        # Frigate's recordings, whose folders are in UTC: 2026-12-30/09/door/15.00
        rf"/{_YEAR}-{_MONTH}-{_DAY}/(?P<hour>\d\d)/(?P<camera>[^/]+)/(?P<minute>\d\d)\.(?P<second>\d\d)(?P<utc>)$",
        # Google's Pixel phones, also in UTC: PXL_20261230_091500123
        rf"/(?P<utc>)PXL_{_DATE}_{_COMPACT_TIME}{_REST}",
        # Most recorders: door_20261230_091500, ch01_20261230091500, 2026_1230_091500_001F
        rf"/{_PREFIX}{_DATE}(?:(?P<iso>T)|{_BEFORE_TIME})?{_COMPACT_TIME}{_ZONE}{_REST}",
        # 2026-12-30_09-15-00-front, Screen Recording 2026-12-30 at 9.15.00 AM
        rf"/{_PREFIX}{_DATE}(?:(?P<iso>T)|{_BEFORE_TIME}){_SEPARATED_TIME}{_ZONE}{_REST}",
        # The year last, which leaves the order of day and month open: Door - 12-30-2026, 9.15.00am
        rf"/{_PREFIX}(?<!\d)(?P<one>\d\d?)[-_.](?P<other>\d\d?)[-_.]{_YEAR}{_BEFORE_TIME}{_SEPARATED_TIME}{_REST}",
        rf"/{_PREFIX}(?<!\d)(?P<one>\d\d?)[-_.](?P<other>\d\d?)[-_.]{_YEAR}{_BEFORE_TIME}{_COMPACT_TIME}{_REST}",
        # The day in a folder, as Dahua has it: 2026-12-30/001/dav/09/09.15.00-09.16.00[M][0@0][0]
        rf"/{_YEAR}[-/]?{_MONTH}[-/]?{_DAY}/(?:[^/]+/){{0,3}}"
        rf"(?P<hour>\d\d)[-_.:](?P<minute>\d\d)[-_.:](?P<second>\d\d)(?!\d){_REST}",
        # Seconds or milliseconds since 1970, from 2017 on. Elsewhere in a name, or lower, they are more often an id.
        r"/(?:(?P<prefix>[^/]*)[-_ ])?(?P<epoch>1[5-9]\d{8})(?:\d{3}|\.\d+(?:-\w{6})?)?$",
    )
]

_PATTERN_PARTS = {
    "%Y": _YEAR,
    "%y": r"(?P<year>\d\d)",
    "%m": r"(?P<month>\d\d?)",
    "%b": rf"(?P<month>{'|'.join(MONTHS)})[a-z]*",
    "%d": r"(?P<day>\d\d?)",
    "%H": r"(?P<hour>\d\d?)",
    "%I": r"(?P<hour>\d\d?)",
    "%p": r"(?P<half>[ap])m",
    "%M": r"(?P<minute>\d\d)",
    "%S": r"(?P<second>\d\d)",
    "%f": r"\d+",
    "%z": r"(?P<offset>Z|UTC|[-+][01]\d:?[0-5]\d)",
    "%s": r"(?P<epoch>\d{9,10})(?:\d{3})?",
    "%%": "%",
    "{camera}": r"(?P<camera>[^/]+?)",
    "*": r"[^/]*?",
}
_NEEDED_FOR_A_TIME = {"year", "month", "day", "hour", "minute"}


class NameReading(NamedTuple):
    """What a path says of its recording."""

    time: datetime | None = None  # with an offset only if the name has one, or its recorder is known to write UTC
    camera: str = ""  # where the layout has a place for one
    prefix: str = ""  # what stands before the time in the file's name
    is_by_pattern: bool = False  # whether the time comes from a user's pattern
    is_ambiguous: bool = False  # it has no time, since its day and its month could change places


def read_name(path: str, patterns: tuple[str, ...] = ()) -> NameReading:
    """Read an absolute path or an address. What the user's patterns leave open is read in the recorders' ways."""
    without_extension = re.sub(r"\.[a-z]\w{1,4}$|\.(?:3gp|3g2|26[45])$", "", path, flags=re.IGNORECASE)
    reading = next(_layout_readings(without_extension), NameReading())
    for pattern in patterns:
        found = compile_pattern(pattern).search(without_extension) or compile_pattern(pattern).search(path)
        if found:
            parts = found.groupdict()
            reading = reading._replace(camera=parts.get("camera") or reading.camera)
            if parts.keys() == {"camera"}:
                return reading
            time = _time_of(parts)
            if time:
                return reading._replace(time=time, is_by_pattern=True, is_ambiguous=False)
    return reading


@cache
def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Turn a pattern such as `{camera}/%d%m%Y_%H%M%S*` into an expression for a path's end. Raises ValueError."""
    if len(pattern) > LONGEST_PATTERN or pattern.count("*") > MOST_WILDCARDS:
        raise ValueError(f"a pattern may have up to {LONGEST_PATTERN} characters, of which {MOST_WILDCARDS} are *")
    pieces = re.findall(r"%.?|\{[^}]*\}|.", pattern.lstrip("/"))
    for piece in pieces:
        if piece[0] in "%{" and piece not in _PATTERN_PARTS:
            raise ValueError(f"a pattern can't have {piece}. It takes {' '.join(_PATTERN_PARTS)}")
    # * stops at the first time that fits, since a name may also have the end. With no time, it takes all it can.
    parts_by_piece = _PATTERN_PARTS if "%" in pattern else _PATTERN_PARTS | {"*": "[^/]*"}
    expression = "".join(parts_by_piece.get(piece, re.escape(piece)) for piece in pieces)
    try:
        compiled = re.compile(f"/{expression}$", re.IGNORECASE)
    except re.error as error:
        raise ValueError("a pattern may have each part once: %m is the month, and %M the minute") from error
    parts = compiled.groupindex.keys()
    if not (parts == {"camera"} or "epoch" in parts or parts >= _NEEDED_FOR_A_TIME):
        raise ValueError(f"a pattern needs a date and a time, or only {{camera}}. An example is {EXAMPLE_PATTERN}")
    if ("%I" in pieces) != ("%p" in pieces):
        raise ValueError("%I, the hour from 1 to 12, and %p, AM or PM, go together in a pattern")
    return compiled


def _layout_readings(path: str) -> Iterator[NameReading]:
    for layout in _LAYOUTS:
        found = layout.search(path)
        if not found:
            continue
        parts = found.groupdict()
        orders = [parts]
        if "one" in parts:
            one, other = parts["one"], parts["other"]
            orders = [parts | {"day": one, "month": other}, parts | {"day": other, "month": one}]
        times = set(filter(None, map(_time_of, orders)))
        reading = NameReading(camera=parts.get("camera") or "", prefix=parts.get("prefix") or "")
        if len(times) == 1:
            yield reading._replace(time=times.pop())
        elif times:
            yield reading._replace(is_ambiguous=True)


def _time_of(parts: Mapping[str, str]) -> datetime | None:
    """Return the time that a match's parts stand for, or None if there is no such time."""
    if parts.get("epoch"):
        return datetime.fromtimestamp(int(parts["epoch"]), UTC)
    year = int(parts["year"]) if len(parts["year"]) == 4 else 2000 + int(parts["year"])
    month = int(parts["month"]) if parts["month"].isdecimal() else MONTHS.index(parts["month"].lower()) + 1
    hour = int(parts["hour"])
    if parts.get("half") and hour <= 12:
        hour = hour % 12 + (12 if parts["half"].lower() == "p" else 0)
    with suppress(ValueError):
        zone = UTC if "utc" in parts else _zone_of(parts.get("offset"))
        return datetime(
            year, month, int(parts["day"]), hour, int(parts["minute"]), int(parts.get("second") or 0), tzinfo=zone
        )
    return None


def _zone_of(offset: str | None) -> timezone | None:
    if not offset:
        return None
    found = re.search(r"([-+])(\d\d?):?(\d\d)?$", offset)
    if not found:
        return UTC
    distance = timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
    return timezone(-distance if found[1] == "-" else distance)
