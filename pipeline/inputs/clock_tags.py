"""Reading a recording's time from its file's metadata."""

import re
from collections.abc import Mapping
from datetime import datetime, timedelta, timezone
from typing import NamedTuple

from videoprose.extract.time_tags import ANDROID, CREATION_TIME, TIMES_WITH_OFFSET, WRITER

# These programs write the time at which they made the file. The first is YouTube's, and the second Adobe's.
_CONVERTERS = re.compile(
    r"produced by google|mainconcept|handbrake|libebml|mkvmerge|adobe|davinci|blackmagic design|gpac|l-smash|vimeo"
    r"|clipchamp|capcut|twitter|\bvlc\b",
    re.IGNORECASE,
)


class TagReading(NamedTuple):
    """What a file's metadata says of its recording."""

    time: datetime | None = None  # without an offset where the format has none, as in AVI
    has_own_offset: bool = False  # the camera wrote its local time with the offset, so nothing is assumed
    is_of_end: bool = False
    is_of_conversion: bool = False  # it has no time, since the one that it holds is an editor's or a converter's


def read_tags(tags: Mapping[str, str]) -> TagReading:
    """Read the tags that `extract.time_tags` keeps."""
    for name in TIMES_WITH_OFFSET:
        time = _parsed(tags.get(name, ""))
        if time and time.tzinfo and not tags[name].endswith("Z"):
            local = timezone(time.tzinfo.utcoffset(time) or timedelta(), "local")  # +00:00 in London is not UTC's
            return TagReading(time.replace(tzinfo=local), has_own_offset=True)
    time = _parsed(tags.get(CREATION_TIME, ""))
    if time and _CONVERTERS.search(tags.get(WRITER, "")):
        return TagReading(is_of_conversion=True)
    return TagReading(time, is_of_end=ANDROID in tags)  # Android writes the header when the recording stops


def _parsed(text: str) -> datetime | None:
    if not re.match(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d", text):  # a date alone gives no time of day
        return None
    try:
        return datetime.fromisoformat(text.strip())
    except ValueError:
        return None
