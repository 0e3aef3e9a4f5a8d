"""`--where` on a sentence's clock time: its `date`, its `time` of day, or both as `clock`.

Each condition is a range of the wall clock, which holds from its start and up to its end.
"""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import NamedTuple

DATE, TIME, CLOCK = "date", "time", "clock"
DAY, HOUR, MINUTE, SECOND = (timedelta(seconds=seconds) for seconds in (86_400, 3600, 60, 1))
EXPECTED = {
    DATE: "a date such as 2026-12-30, today or yesterday, or a range such as 2026-12-01..2026-12-07",
    TIME: "a time of day such as 18:30, or a range such as 22:00..06:00",
    CLOCK: "a date and a time such as 2026-12-30T18:30, with no offset, or two of them with .. between",
}

_TIME_OF_DAY = re.compile(r"(\d\d?)(?:[:.h](\d\d))?(?:[:.](\d\d))?\s?(?:([ap])\.?m\.?)?", re.IGNORECASE)
_DATE_AND_TIME = re.compile(r"(\d{4}-\d\d?-\d\d?|today|yesterday)(?:(?:T|\s+)(.+))?", re.IGNORECASE)
_ORIGIN = datetime(1900, 1, 1)  # a midnight, from which all times are counted


class _Written(NamedTuple):
    """A time as it was typed. `18:30` is that instant in a comparison, and that whole minute after `=`."""

    start: timedelta  # since the origin, or for a time of day since midnight
    precision: timedelta


class ClockRange(NamedTuple):
    start: timedelta
    end: timedelta
    is_daily: bool = False  # then it runs past midnight if its end is before its start

    def contains(self, time: datetime) -> bool:
        position = time.replace(tzinfo=None) - _ORIGIN
        if not self.is_daily:
            return self.start <= position < self.end
        position %= DAY
        if self.start <= self.end:
            return self.start <= position < self.end
        return position >= self.start or position < self.end

    def edges_on(self, day: date) -> list[datetime]:
        """List the times on this day at which it begins or ceases to hold."""
        midnight = datetime(day.year, day.month, day.day)
        since_midnight = (edge if self.is_daily else edge - (midnight - _ORIGIN) for edge in (self.start, self.end))
        return [midnight + each for each in since_midnight if timedelta() <= each < DAY]


def parse_range(name: str, comparison: str, text: str, today: date) -> ClockRange:
    """Return the range that a condition asks for, or with `!=` rules out. Raises ValueError."""
    is_daily = name == TIME
    ends = re.split(r"\s*(?:\.\.+|–|\sto\s|-)\s*" if is_daily else r"\s*(?:\.\.+|–|\sto\s)\s*", text.strip())
    written = [_parse(name, each, today) for each in ends]
    if None in written or len(written) > 2:
        raise ValueError(f"{text.strip()!r:.60} is not {EXPECTED[name]}")
    first, last = written[0], written[-1]
    assert first
    assert last
    if len(written) == 2:
        if comparison not in ("=", "!="):
            raise ValueError("a range goes with = or !=")
        end = last.start + DAY if last.precision == DAY else last.start
        if end == first.start or (end < first.start and not is_daily):
            raise ValueError("the range must end after it starts")
        return ClockRange(first.start, end, is_daily)

    earliest, latest = (timedelta(), DAY) if is_daily else (timedelta(days=-(10**7)), timedelta(days=10**7))
    just_after = first.start + (DAY if first.precision == DAY else SECOND)
    start, end = {
        ">=": (first.start, latest),
        ">": (just_after, latest),
        "<": (earliest, first.start),
        "<=": (earliest, just_after),
    }.get(comparison, (first.start, first.start + first.precision))
    return ClockRange(min(start, latest), min(end, latest), is_daily)


def can_all_hold(ranges: list[ClockRange]) -> bool:
    """Whether some time of day lies in all of these daily ranges."""
    return any(all(other.contains(_ORIGIN + each.start) for other in ranges) for each in ranges)


def _parse(name: str, text: str, today: date) -> _Written | None:
    if name == TIME:
        return _time_of_day(text)
    found = _DATE_AND_TIME.fullmatch(text)
    if not found or (found[2] and name == DATE):
        return None
    time = _time_of_day(found[2]) if found[2] else _Written(timedelta(), DAY)
    with suppress(ValueError):
        named_days = {"today": today, "yesterday": today - DAY}
        day = named_days.get(found[1].lower()) or date(*map(int, found[1].split("-")))
        return time and _Written(day - _ORIGIN.date() + time.start, time.precision)
    return None


def _time_of_day(text: str) -> _Written | None:
    found = _TIME_OF_DAY.fullmatch(text)
    if not found:
        return None
    hour, minute, second = (int(part or 0) for part in found.groups()[:3])
    if found[4]:
        if not 1 <= hour <= 12:
            return None
        hour = hour % 12 + (12 if found[4].lower() == "p" else 0)
    start = timedelta(hours=hour, minutes=minute, seconds=second)
    if start > DAY or minute > 59 or second > 59:
        return None
    if found[3]:
        return _Written(start, SECOND)
    return _Written(start, MINUTE if found[2] else HOUR)
