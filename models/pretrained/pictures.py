"""A segment's frames as the square pictures that a vision tower reads. Importing this loads no torch."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

from videoprose.common.arrays import Pixels


def tile_frames(frames: Sequence[Pixels], per_picture: int, size: int) -> list[Pixels]:
    """In reading order, `per_picture` to a grid. Too few frames for a grid are repeated to fill it."""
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
