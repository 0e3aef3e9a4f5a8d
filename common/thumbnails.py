"""A frame as the decoder hands it to shot detection."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

THUMBNAIL_SIDE = 128


class Thumbnail(NamedTuple):
    time: float  # seconds from the first frame
    pixels: NDArray[np.uint8]  # [THUMBNAIL_SIDE, THUMBNAIL_SIDE, 3]: upright RGB, squeezed into a square
    full_size: NDArray[np.uint8] | None = None  # [height, width], grey. About one frame a second has it
