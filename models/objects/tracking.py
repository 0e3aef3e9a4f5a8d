"""Tracks: the detections of one person, vehicle or animal on a still camera, linked from frame to frame.

As in ByteTrack, a sure detection starts a track and a doubtful one may continue it. But the frames are a second or more
apart, so that a walker's boxes don't overlap, and they are matched by distance in place of IoU.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from videoprose.models.objects.detections import (
    DOUBTFUL_SCORE,
    GROUP_OF_LABEL,
    GROUPS,
    SURE_SCORE,
    Box,
    Detection,
    distinct,
)

# Distances are shares of the picture.
LEAST_REACH, REACH_PER_SECOND = 0.2, 0.25
EDGE = 0.03  # a box that is this near to an edge touches it
LEAST_STEP = 0.02  # a box moves this much from frame to frame even if its object doesn't
SHORTEST_IDLE_SECONDS = 0.5  # that is looked at
MOST_MISSES = 2  # frames in a row, as while someone walks behind a pillar


class Sample(NamedTuple):
    """A frame's detections, and the span of the video that the frame stands for."""

    start: float
    end: float
    detections: Sequence[Detection]
    is_idle: bool = False  # nothing moves during the span


class Position(NamedTuple):
    start: float
    end: float
    detection: Detection


@dataclass
class Track:
    positions: list[Position]  # in order. One lasts until the next, even if a frame between them missed the object
    misses: int = 0  # frames since the last position

    @property
    def label(self) -> str:
        return Counter(each.detection.label for each in self.positions).most_common(1)[0][0]

    @property
    def start(self) -> float:
        return self.positions[0].start

    @property
    def end(self) -> float:
        return self.positions[-1].end

    @property
    def entry_side(self) -> str | None:
        return _side_towards([each.detection.box for each in reversed(self.positions[:2])])

    @property
    def exit_side(self) -> str | None:
        return _side_towards([each.detection.box for each in self.positions[-2:]])


def link(samples: Sequence[Sample]) -> list[Track]:
    """Return the tracks of one shot's samples, in the order in which they start."""
    tracks = [track for labels in GROUPS.values() for track in _link_group(samples, labels)]
    return sorted(tracks, key=lambda track: track.start)


def most_at_once(spans: Iterable[tuple[float, float]]) -> int:
    """Return the largest number of these spans that overlap."""
    changes = sorted(change for start, end in spans for change in ((start, 1), (end, -1)))
    present = most = 0
    for _, change in changes:
        present += change
        most = max(most, present)
    return most


def _link_group(samples: Sequence[Sample], labels: Collection[str]) -> list[Track]:
    tracks: list[Track] = []
    active: list[Track] = []
    for sample in samples:
        detections = distinct(sample.detections, labels, DOUBTFUL_SCORE)
        sure = [each for each in detections if each.score >= SURE_SCORE]
        doubtful = [each for each in detections if each.score < SURE_SCORE]
        for track in active:
            track.misses += 1
        arrivals = _extend(active, sure, sample)
        _extend(active, doubtful, sample)
        new = [Track([Position(sample.start, sample.end, each)]) for each in arrivals]
        tracks += new
        active = [track for track in active if not _has_ended(track, sample)] + new
    return tracks


def _extend(tracks: Sequence[Track], detections: Sequence[Detection], sample: Sample) -> list[Detection]:
    """Add detections to the tracks that lack one in this sample, the nearest pairs first. Returns those left over."""
    left_over = list(detections)
    pairs = [(track, detection) for track in tracks for detection in detections]
    for track, detection in sorted(pairs, key=lambda pair: pair[0].positions[-1].detection.box.distance(pair[1].box)):
        last = track.positions[-1]
        seconds = (sample.start + sample.end - last.start - last.end) / 2
        is_in_reach = last.detection.box.distance(detection.box) <= LEAST_REACH + REACH_PER_SECOND * seconds
        if track.misses and is_in_reach and detection in left_over:
            track.positions[-1] = last._replace(end=sample.start)
            track.positions.append(Position(sample.start, sample.end, detection))
            track.misses = 0
            left_over.remove(detection)
    return left_over


def _has_ended(track: Track, sample: Sample) -> bool:
    """Whoever is missed while on the way out, or while nothing moves, has gone. The next to come is someone else."""
    if not track.misses:
        return False
    return sample.is_idle or track.exit_side is not None or track.misses > MOST_MISSES


def _side_towards(boxes: Sequence[Box]) -> str | None:
    """Return the edge of the picture that the last of two boxes would reach with one more such step, if any."""
    before, last = boxes[0], boxes[-1]
    right, down = (new - old for new, old in zip(last.centre, before.centre, strict=True))
    steps_and_gaps = {
        "left": (-right, last.left),
        "right": (right, 1 - last.right),
        "top": (-down, last.top),
        "bottom": (down, 1 - last.bottom),
    }
    reached = {side: step for side, (step, gap) in steps_and_gaps.items() if step > max(LEAST_STEP, gap - EDGE)}
    return max(reached, key=reached.__getitem__, default=None)


class TrackSummary(NamedTuple):
    """What the outputs say of a track. Its times are on a player's clock."""

    label: str
    start: float
    end: float
    entry_side: str | None = None  # left, right, top or bottom. None if it wasn't seen to cross an edge
    exit_side: str | None = None
    zones: tuple[tuple[str, float], ...] = ()  # the seconds that it spent in each
    path: tuple[tuple[float, ...], ...] = ()  # for each position: its start and end, and the four sides of its box

    @property
    def group(self) -> str:
        return GROUP_OF_LABEL[self.label]
