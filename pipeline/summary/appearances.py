"""Appearances: a camera's tracks, joined where they run on from one recording into the next."""

from dataclasses import dataclass
from datetime import datetime

from videoprose.models.objects.detections import GROUP_OF_LABEL, VEHICLES
from videoprose.models.objects.tracking import TrackSummary
from videoprose.pipeline.outputs.caption import Caption

AT_THE_EDGE = 0.5  # seconds from a recording's start or end, within which a track is cut off by it
LONGEST_BREAK = 5  # seconds between two recordings, one of which follows on from the other


@dataclass
class Appearance:
    """One stay of a person, a vehicle or an animal in a camera's view. Someone who comes back makes another."""

    video: str  # in which it starts
    camera: str
    label: str  # the detector's, such as "bicycle"
    start: float  # seconds on a player's clock
    end: float  # in that video
    clock_time: str  # of its start, in ISO 8601; "" if the video has none
    seconds: float  # for which it was seen, in that video and in those that follow on
    at_once: int  # how many of its group were in view when it came, with itself

    @property
    def group(self) -> str:
        return GROUP_OF_LABEL[self.label]

    @property
    def wall_time(self) -> datetime | None:
        return datetime.fromisoformat(self.clock_time).replace(tzinfo=None) if self.clock_time else None


class AppearanceFinder:
    """Give it one camera's recordings in the order of their starts."""

    def __init__(self) -> None:
        self._last: Caption | None = None
        self._in_view: list[Appearance] = []  # at the end of the last recording
        self.tracks: list[tuple[TrackSummary, Appearance]] = []  # the last recording's, each with what it is part of

    def add(self, caption: Caption) -> list[Appearance]:
        """Return the appearances that start in this recording. Those that run on into it get longer."""
        waiting = self._in_view if self._last and follows_on(self._last, caption) else []
        self._last, self._in_view, self.tracks = caption, [], []
        new: list[Appearance] = []
        present: list[TrackSummary] = []
        for track in sorted(caption.object_tracks or (), key=lambda track: track.start):
            present = [each for each in present if each.end > track.start] + [track]
            appearance = _continued_by(track, waiting) if _is_at_start(track, caption) else None
            if appearance is None:
                at_once = sum(each.group == track.group for each in present)
                clock_time = caption.clock_text(track.start)
                appearance = Appearance(
                    caption.id, caption.camera, track.label, track.start, track.end, clock_time, 0, at_once
                )
                if not is_parked(track, caption):
                    new.append(appearance)
            appearance.seconds += track.end - track.start
            self.tracks.append((track, appearance))
            if _is_at_end(track, caption):
                self._in_view.append(appearance)
        return new


def is_parked(track: TrackSummary, caption: Caption) -> bool:
    """Whether a track is of a vehicle that is in view all through its recording."""
    return track.group == VEHICLES and _is_at_start(track, caption) and _is_at_end(track, caption)


def seconds_between(earlier: Caption, later: Caption) -> float | None:
    """Return the time from one recording's end to another's start. Below 0 they overlap. None without clock times."""
    end, start = earlier.clock_time(earlier.end), later.clock_time(0)
    if not (end and start):
        return None
    if end.tzinfo and start.tzinfo:
        return start.timestamp() - end.timestamp()
    return (start.replace(tzinfo=None) - end.replace(tzinfo=None)).total_seconds()


def follows_on(earlier: Caption, later: Caption) -> bool:
    gap = seconds_between(earlier, later)
    return gap is not None and abs(gap) <= LONGEST_BREAK


def _continued_by(track: TrackSummary, waiting: list[Appearance]) -> Appearance | None:
    """Take from `waiting` an appearance of the track's group, if there is one."""
    same = [each for each in waiting if each.group == track.group]
    if not same:
        return None
    waiting.remove(same[0])
    return same[0]


def _is_at_start(track: TrackSummary, caption: Caption) -> bool:
    return track.start <= caption.start + AT_THE_EDGE


def _is_at_end(track: TrackSummary, caption: Caption) -> bool:
    return track.end >= caption.end - AT_THE_EDGE
