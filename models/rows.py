"""A video as the models take it. Importing this loads no torch."""

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.float32]  # one video: [time, the streams side by side]


def thinned(rows: Rows, most: int) -> Rows:
    if len(rows) <= most:
        return rows
    return rows[((np.arange(most) + 0.5) * len(rows) / most).astype(int)]
