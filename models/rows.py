"""A video's feature vectors, as the models take them. Importing this loads no torch."""

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.float32]  # one video: [frames, the streams side by side]


def thinned(rows: Rows, most: int) -> Rows:
    """Subsample the frames evenly, so that at most `most` remain."""
    if len(rows) <= most:
        return rows
    return rows[((np.arange(most) + 0.5) * len(rows) / most).astype(int)]
