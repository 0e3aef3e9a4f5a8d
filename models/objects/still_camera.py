"""Which videos are from a still camera, and which of their frames the detector looks at."""

from collections.abc import Callable, Sequence

import numpy as np

from videoprose.common.arrays import Pixels
from videoprose.common.spans import Span
from videoprose.models.frame_statistics import FrameStatistics
from videoprose.models.objects.detections import GROUPS, PEOPLE, SURE_SCORE, Box, Detection
from videoprose.models.segmentation import LEAST_EVENT_MOTION, LEAST_IDLE, STILL_JUMP, STILL_SHOT_SECONDS, shots_in

LEAST_STILL_SHARE = 0.8  # of a video, that its still shots must cover
MOST_FRAMES = 16  # of a segment. Detection in so many costs at most what captioning it does
FLAT_SHARE, FLAT_LEVELS = 0.5, 2  # a drawn picture has this share of its pixels within so many levels of one colour

Detect = Callable[[Sequence[Pixels]], list[list[Detection]]]


def still_shots(statistics: FrameStatistics, step: float, event_seconds: float) -> list[Span]:
    """Return a video's shots if it is from a still camera, and otherwise nothing.

    A short video counts only if its segments, which last `event_seconds`, leave idle time. So a doorbell's clip does,
    and one of somebody talking doesn't.
    """
    seconds = len(statistics) * step
    shown_seconds = np.count_nonzero(~statistics.unusable) * step
    if seconds <= STILL_SHOT_SECONDS and event_seconds > (1 - LEAST_IDLE) * shown_seconds:
        return []
    shots = shots_in(statistics, (0, len(statistics)))
    least_seconds = min(STILL_SHOT_SECONDS, LEAST_STILL_SHARE * seconds)
    still_seconds = sum(
        (end - start) * step
        for start, end in shots
        if (end - start) * step > least_seconds and np.median(statistics.jump[start:end]) <= STILL_JUMP
    )
    return all_shots(statistics, step) if still_seconds >= LEAST_STILL_SHARE * seconds else []


def all_shots(statistics: FrameStatistics, step: float) -> list[Span]:
    return [(start * step, end * step) for start, end in shots_in(statistics, (0, len(statistics)))]


def moving_seconds(statistics: FrameStatistics, step: float, span: Span) -> float:
    motion = statistics.motion[round(span[0] / step) : round(span[1] / step)]
    return np.count_nonzero(motion > LEAST_EVENT_MOTION) * step


def tracking_times(span: Span, stored_times: Sequence[float], seconds_in_motion: float) -> tuple[float, ...]:
    """Choose a frame for each second of motion, evenly spaced, taking those that the frame store has where it can."""
    count = min(MOST_FRAMES, round(seconds_in_motion))
    if count <= len(stored_times):
        return tuple(sorted(set(stored_times)))
    spacing = (span[1] - span[0]) / count
    times = {part: round(span[0] + (part + 0.5) * spacing, 3) for part in range(count)}
    times |= {int((time - span[0]) / spacing): time for time in stored_times}
    return tuple(sorted(times.values()))


def detect_upright_or_lying(detect: Detect, frames: Sequence[Pixels]) -> list[list[Detection]]:
    """Detect objects in a span's frames, and look again for people who lie down.

    A detector misses many of those, and finds them in the frame turned on its side. That is tried where the frame
    before had more people, and in a first frame that has none.
    """
    found, people_before = detect(frames), 1
    for frame, detections in zip(frames, found, strict=True):
        if len(_sure_people(detections)) < people_before:
            detections += _lying_people(detect, frame, _sure_people(detections))
        people_before = len(_sure_people(detections))
    return found


def is_drawn(frame: Pixels) -> bool:
    """Tell a slide or a title from a camera's picture, by its flat background."""
    pixels = frame[::4, ::4].reshape(-1, 3).astype(int)
    return bool((np.abs(pixels - np.median(pixels, axis=0)).max(axis=1) <= FLAT_LEVELS).mean() > FLAT_SHARE)


def _lying_people(detect: Detect, frame: Pixels, known: Sequence[Detection]) -> list[Detection]:
    anticlockwise, clockwise = detect([np.ascontiguousarray(np.rot90(frame, turns)) for turns in (1, -1)])
    turned_back = [
        *(each._replace(box=_turned_clockwise(each.box)) for each in _sure_people(anticlockwise)),
        *(each._replace(box=_turned_anticlockwise(each.box)) for each in _sure_people(clockwise)),
    ]
    lying: list[Detection] = []
    for each in sorted(turned_back, key=lambda each: -each.score):
        if not any(each.box.iou(other.box) for other in (*known, *lying)):
            lying.append(each)
    return lying


def _sure_people(detections: Sequence[Detection]) -> list[Detection]:
    return [each for each in detections if each.label in GROUPS[PEOPLE] and each.score >= SURE_SCORE]


def _turned_clockwise(box: Box) -> Box:
    return Box(1 - box.bottom, box.left, 1 - box.top, box.right)


def _turned_anticlockwise(box: Box) -> Box:
    return Box(box.top, 1 - box.right, box.bottom, 1 - box.left)
