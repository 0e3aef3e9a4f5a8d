"""The cameras and the stretches of the wall clock that a summary is about."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from videoprose.common.errors import UsageError
from videoprose.pipeline.outputs.caption import Caption
from videoprose.pipeline.outputs.catalog import Catalog
from videoprose.pipeline.outputs.clock_conditions import HOUR
from videoprose.pipeline.outputs.conditions import Condition
from videoprose.pipeline.outputs.facts import CAMERA_NAME, CLOCK_TIME, VIDEO, Facts


class Footage(NamedTuple):
    """A part of a recording that lies within one hour of the wall clock."""

    hour: datetime | None  # None if the recording has no clock time
    start: float  # seconds into the recording
    seconds: float


class Period:
    def __init__(self, conditions: Sequence[Condition]) -> None:
        for condition in conditions:
            if not condition.is_of_recording:
                raise UsageError(
                    f"A summary can't be limited by {condition.text!r:.120}, since it counts tracks and not sentences. "
                    "It takes video, camera, date, time and clock. `pipeline search --where` takes any condition."
                )
        self._of_names = [each for each in conditions if each.name_pattern]
        self._of_times = [each for each in conditions if each.clock_range]

    def has_video(self, caption: Caption) -> bool:
        facts: Facts = {VIDEO: caption.id, CAMERA_NAME: caption.camera}
        return all(each.holds(facts) for each in self._of_names)

    def has_time(self, caption: Caption, seconds: float) -> bool:
        """Whether a point of a video lies in the period. It is the same test that `--where` puts to a sentence."""
        facts: Facts = {CLOCK_TIME: caption.clock_text(seconds)} if caption.clock_start else {}
        return all(each.holds(facts) for each in self._of_times)

    def footage(self, caption: Caption) -> Iterator[Footage]:
        """Yield the parts of a recording that lie in the period."""
        position, end = 0.0, caption.start + (caption.duration or 0)
        if not caption.clock_start and not self._of_times:
            yield Footage(None, 0, end)
        while caption.clock_start and position < end:
            time = caption.clock_start.after(position).replace(tzinfo=None)
            seconds = min((self._next_edge(time) - time).total_seconds(), end - position)
            if self.has_time(caption, position):
                yield Footage(hour_of(time), position, seconds)
            position += seconds

    def _next_edge(self, time: datetime) -> datetime:
        """Return the next full hour, or an earlier time at which a condition begins or ceases to hold."""
        ranges = (each.clock_range for each in self._of_times if each.clock_range)
        edges = [edge for each in ranges for edge in each.edges_on(time.date()) if edge > time]
        return min([hour_of(time) + HOUR, *edges])


def count_untimed(catalog: Catalog, conditions: Sequence[Condition]) -> int:
    """Count the videos that these conditions leave out only because they have no clock time."""
    period = Period([each for each in conditions if each.is_of_recording])
    return sum(not each.clock_start and period.has_video(each) for each in catalog.moments.recordings())


def hour_of(time: datetime) -> datetime:
    """Return the start of a time's hour on the wall clock. An hour that the clocks repeat is one hour."""
    return time.replace(minute=0, second=0, microsecond=0, tzinfo=None)
