"""What the extractor asks of whatever runs the backbones, here or on another machine. Importing this loads no torch."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from videoprose.extract.sampling import CentredClip, SampledFrames
from videoprose.extract.video import Pixels

Output = NDArray[np.float16]  # [feature vectors, width]

CPU_FRAMES_PER_REQUEST = 8


@dataclass(frozen=True)
class Layout:
    """How frames are to be handed over."""

    windows: Mapping[str, SampledFrames | CentredClip]  # by stream
    frames_per_request: int
    requests_in_flight: int  # of one video; decoding waits beyond this, which bounds its memory


class BackboneRunner(ABC):
    @abstractmethod
    def layout(self) -> Layout: ...

    @abstractmethod
    def submit(self, stream: str, pixels: Pixels) -> Future[Output]:
        """Compute the feature vectors of windows of bytes [windows, frames, height, width, 3]."""

    @abstractmethod
    def close(self) -> None: ...
