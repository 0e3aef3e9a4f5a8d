"""What detection and tracking have found in a video, by segment."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from videoprose.common.spans import Span
from videoprose.models.objects import detections
from videoprose.models.objects.detections import DOUBTFUL_SCORE, GROUPS, SURE_SCORE, Frames
from videoprose.models.objects.tracking import Position, Track, TrackSummary, most_at_once
from videoprose.models.objects.zones import Zone

SECONDS_IN = "seconds in "  # with a zone's name, this names a field
# Chosen on validation clips. Without tracks, a lower score lets parts of one person be counted as others.
COUNTED_SCORE = 0.95
# A count isn't exact in a crowd, if a lower threshold would add several, or if it is 0 beside a likely detection.
MOST_COUNTED, MOST_DOUBTFUL, LIKELY_SCORE = 10, 4, 0.75


class Sighting(NamedTuple):
    """The detector's evidence of one kind of object in one segment."""

    score: float  # for there being any
    number: int  # the most at once
    is_exact: bool  # whether that number stands up to another threshold


class SegmentObjects(NamedTuple):
    frames: Frames
    positions: Sequence[Position] | None = None  # of the tracks that cross it. None if the camera isn't still

    def count(self, labels: Collection[str]) -> int:
        if self.positions is None:
            is_there = detections.count(self.frames, labels) > 0
            return max(1, detections.count(self.frames, labels, COUNTED_SCORE)) if is_there else 0
        return most_at_once((each.start, each.end) for each in self.positions if each.detection.label in labels)

    def sighting(self, labels: Collection[str]) -> Sighting:
        number = self.count(labels)
        with_doubtful = detections.count(self.frames, labels, DOUBTFUL_SCORE)
        score = detections.highest_score(self.frames, labels)
        is_crowd = number > MOST_COUNTED or with_doubtful - number > MOST_DOUBTFUL
        return Sighting(score, number, is_exact=not is_crowd and (number > 0 or score < LIKELY_SCORE))


class VideoObjects(NamedTuple):
    segments: Mapping[Span, SegmentObjects]  # by their seconds from the first frame
    tracks: Sequence[Track] | None = None  # None if the camera isn't still
    zones: Sequence[Zone] = ()  # in shares of the picture
    frame_times: Sequence[float] = ()  # of all the segments' frames, in their order

    @classmethod
    def tracked(cls, frames: Mapping[Span, Frames], tracks: Sequence[Track], zones: Sequence[Zone]) -> "VideoObjects":
        """Give each segment its part of the tracks. The segments must be in order."""
        spans = list(frames)
        starts, ends = [start for start, _ in spans], [end for _, end in spans]
        positions: dict[Span, list[Position]] = {span: [] for span in spans}
        for track in tracks:
            label = track.label
            for start, end, detection in track.positions:
                for span in spans[bisect_right(ends, start) : bisect_left(starts, end)]:
                    positions[span].append(Position(start, end, detection._replace(label=label)))
        return cls({span: SegmentObjects(frames[span], positions[span]) for span in spans}, tracks, zones)

    def fields(self, span: Span) -> dict[str, float]:
        """Return a segment's counts, and the seconds for which each zone is occupied."""
        segment = self.segments[span]
        fields: dict[str, float] = {group: segment.count(labels) for group, labels in GROUPS.items()}
        for zone in self.zones:
            fields[SECONDS_IN + zone.name] = zone.occupied_seconds(segment.positions or (), span)
        return fields

    def clearest_time(self, span: Span, labels: Collection[str]) -> float | None:
        """Return the time of the span's frame that shows the most of these objects, and then the largest, if any."""
        frames = (frame for segment in self.segments.values() for frame in segment.frames)
        ranked = []
        for time, frame in zip(self.frame_times, frames, strict=True):
            sure, likely = (detections.distinct(frame, labels, score) for score in (SURE_SCORE, DOUBTFUL_SCORE))
            if likely and span[0] <= time < span[1]:
                ranked.append((len(sure), sum(each.box.area for each in sure or likely), time))
        return max(ranked)[-1] if ranked else None

    def summaries(self, clock: float) -> tuple[TrackSummary, ...] | None:
        """Summarise the tracks, on a player's clock that shows `clock` at the first frame."""
        if self.tracks is None:
            return None
        first, last = min(start for start, _ in self.segments), max(end for _, end in self.segments)
        summaries = []
        for track in self.tracks:
            span = track.start, track.end
            zones = tuple((zone.name, zone.occupied_seconds(track.positions, span)) for zone in self.zones)
            start, end = (round(clock + time, 3) for time in span)
            # Whoever is there when the recording starts or ends wasn't seen to come or go.
            entry_side = track.entry_side if track.start > first else None
            exit_side = track.exit_side if track.end < last else None
            path = tuple(_path_point(position, clock) for position in track.positions)
            summaries.append(TrackSummary(track.label, start, end, entry_side, exit_side, zones, path))
        return tuple(summaries)


def _path_point(position: Position, clock: float) -> tuple[float, ...]:
    numbers = (clock + position.start, clock + position.end, *position.detection.box)
    return tuple(round(number, 3) for number in numbers)
