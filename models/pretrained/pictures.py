"""A segment's frames as a vision tower reads them: tiled, or scaled down. Importing this loads no torch."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

from videoprose.common.arrays import Pixels


def tile_frames(frames: Sequence[Pixels], per_picture: int, size: int) -> list[Pixels]:
    """Tile frames in reading order, `per_picture` to a square picture. Too few for a grid are repeated to fill it."""
    pictures = []
    for first in range(0, len(frames), per_picture):
        some = frames[first : first + per_picture]
        side = math.ceil(math.sqrt(len(some)))
        edges = [size * line // side for line in range(side + 1)]
        picture = Image.new("RGB", (size, size))
        for cell in range(side * side):
            row, column = divmod(cell, side)
            shape = edges[column + 1] - edges[column], edges[row + 1] - edges[row]
            tile = Image.fromarray(some[cell * len(some) // side**2]).resize(shape, Image.Resampling.LANCZOS)
            picture.paste(tile, (edges[column], edges[row]))
        pictures.append(np.array(picture))
    return pictures


def shrink_frames(frames: Sequence[Pixels], tokens: int, token_side: int) -> list[Pixels]:
    """Scale each frame down to at most so many square tokens of `token_side` pixels. Smaller ones stay as they are."""
    shrunk = []
    for frame in frames:
        height, width = (side / token_side for side in frame.shape[:2])
        if max(1, round(height)) * max(1, round(width)) > tokens:
            scale = math.sqrt(tokens / (height * width))
            shorter = max(1, round(scale * min(height, width)))
            longer = tokens // shorter
            size = (longer, shorter) if width >= height else (shorter, longer)
            picture = Image.fromarray(frame).resize([token_side * each for each in size], Image.Resampling.BICUBIC)
            frame = np.array(picture)
        shrunk.append(frame)
    return shrunk
