"""A stand-in for the object detector, which sees the visitors of `scenes.py`."""

import numpy as np

from videoprose.models.objects.detections import Box, Detection

DARK, SMALLEST = 25, 5  # a level of brightness, and pixels


def dark_blocks(frames):
    """Take each upright dark block for a person. Like a real detector, it misses one that lies down."""
    return [list(_blocks(frame.max(2) < DARK)) for frame in frames]


def _blocks(is_dark):
    height, width = is_dark.shape
    edges = np.flatnonzero(np.diff(is_dark.sum(0) >= SMALLEST, prepend=False, append=False))
    for left, right in edges.reshape(-1, 2).tolist():
        rows = np.flatnonzero(is_dark[:, (left + right) // 2]).tolist()
        if SMALLEST <= right - left < len(rows) < 0.9 * min(height, width):
            yield Detection("person", 0.99, Box(left / width, rows[0] / height, right / width, (rows[-1] + 1) / height))
