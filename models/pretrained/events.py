"""A short video's events from its features alone. The pipeline uses `segmentation.py`, which also sees its pixels."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from videoprose.models.insight import Stretch
from videoprose.models.rows import thinned
from videoprose.models.scenes import Scenes
from videoprose.models.settings import PretrainedSettings

MOST_ROWS = 1200  # cutting takes time and memory by the square of this


def cut_events(
    streams: Sequence[NDArray[np.floating[Any]]], duration: float, settings: PretrainedSettings
) -> list[Stretch]:
    """In order, and together the whole video. There are no more than `max_frames` allows."""
    rows = [thinned(stream.astype(np.float32), MOST_ROWS) for stream in streams]
    scenes = Scenes(np.hstack([each / np.linalg.norm(each, axis=1, keepdims=True).clip(min=1e-6) for each in rows]))
    rows_per_second, most = len(rows[0]) / duration, max(1, _most_frames(settings) // settings.frames_per_event)
    (count,) = scenes.natural_counts((settings.event_price * rows_per_second,), most)
    return [(start / len(rows[0]), end / len(rows[0])) for start, end in pairwise(scenes.edges(count))]


def frame_times(event: Stretch, duration: float, settings: PretrainedSettings) -> list[float]:
    """The middles of equal parts, which keeps clear of the cuts."""
    count = min(settings.frames_per_event, _most_frames(settings))
    return [duration * (event[0] + (event[1] - event[0]) * (number + 0.5) / count) for number in range(count)]


def _most_frames(settings: PretrainedSettings) -> int:
    return settings.max_frames or MOST_ROWS * settings.frames_per_event
