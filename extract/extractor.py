"""One pass over a video, feeding every stream's backbone. Memory doesn't grow with the video's length."""

import math
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from videoprose.common.errors import VideoError
from videoprose.extract.backbone_runner import CPU_FRAMES_PER_REQUEST, BackboneRunner, Output
from videoprose.extract.decoder_process import DecoderProcess
from videoprose.extract.sampling import sample_times
from videoprose.extract.settings import FeatureSettings, Stream
from videoprose.extract.store import Features
from videoprose.extract.video import Pixels, VideoInfo

Windows = tuple[Stream, NDArray[np.intp]]  # a request to a backbone: the numbers of each window's decoded frames
ALL_ROWS = slice(None)


class Alongside(NamedTuple):
    """Frames that something else wants of the same pass."""

    times: Sequence[float]
    size: int
    take: Callable[[Pixels], None]


class Extractor:
    def __init__(self, settings: FeatureSettings, runner: BackboneRunner, decoder: DecoderProcess) -> None:
        self._settings, self._runner, self._layout = settings, runner, runner.layout()
        self._decoder = decoder

    def extract(
        self,
        path: Path,
        info: VideoInfo,
        streams: Sequence[Stream],
        part: slice = ALL_ROWS,
        alongside: Alongside | None = None,
    ) -> dict[Stream, Features]:
        times = sample_times(info.duration, self._settings.rate, self._settings.count)[part]
        layouts = {stream: self._layout.windows[stream].layout(times, info.duration) for stream in streams}
        needed = np.unique(np.concatenate([windows.ravel() for windows, _ in layouts.values()]))
        requests: list[Windows] = []
        for stream, (windows, _) in layouts.items():
            size = max(1, self._layout.frames_per_request // windows.shape[1])
            requests += [(stream, needed.searchsorted(windows[at : at + size])) for at in range(0, len(windows), size)]
        requests.sort(key=lambda request: request[1].max())

        with closing(self._frames(path, info, needed.tolist(), alongside)) as frames:
            outputs = self._run(_batches(requests, frames))
        places = self._decoder.damaged_places
        warning = f"is damaged in {places} places, which were skipped or patched" if places else None
        features = {}
        for stream, (_, kept) in layouts.items():
            rows = np.concatenate(
                [output for (name, _), output in zip(requests, outputs, strict=True) if name == stream]
            )[kept]
            if not np.isfinite(rows).all():
                raise VideoError(
                    f"gave {stream} features that aren't finite; check the backbone's weights and precision"
                )
            features[stream] = Features(rows, times, warning)
        return features

    def rows_between(self, info: VideoInfo, start: float, end: float) -> slice:
        """Return the feature vectors near a span, rounded to whole batches so that parts add up to the whole."""
        times = sample_times(info.duration, self._settings.rate, self._settings.count)
        stride = math.lcm(CPU_FRAMES_PER_REQUEST, *(window.size for window in self._layout.windows.values()))
        first, last = (stride * round(row / stride) for row in times.searchsorted([start, end]).tolist())
        return slice(first, len(times) if end >= info.duration else min(last, len(times)))

    def _frames(
        self, path: Path, info: VideoInfo, times: list[float], alongside: Alongside | None
    ) -> Generator[Pixels, None, None]:
        size = self._settings.decode_size
        if alongside is None:
            yield from self._decoder.frames(path, info, times, size)
            return
        wanted = sorted([(time, False) for time in times] + [(time, True) for time in alongside.times])
        sizes = [alongside.size if is_theirs else size for _, is_theirs in wanted]
        with closing(self._decoder.frames(path, info, [time for time, _ in wanted], sizes)) as frames:
            for pixels, (_, is_theirs) in zip(frames, wanted, strict=True):
                if is_theirs:
                    alongside.take(pixels)
                else:
                    yield pixels

    def _run(self, batches: Iterator[tuple[Stream, Pixels]]) -> list[Output]:
        outputs = []
        running: deque[Future[Output]] = deque()
        for stream, pixels in batches:
            if len(running) >= self._layout.requests_in_flight:
                outputs.append(running.popleft().result())
            running.append(self._runner.submit(stream, pixels))
        return outputs + [future.result() for future in running]


def _batches(requests: list[Windows], frames: Iterator[Pixels]) -> Iterator[tuple[Stream, Pixels]]:
    """Yield each request's pixels. A frame is held only until the last request that needs it."""
    last_use = {int(number): at for at, (_, numbers) in enumerate(requests) for number in numbers.flat}
    held: dict[int, Pixels] = {}
    at = 0
    for number, pixels in enumerate(frames):
        held[number] = pixels
        while at < len(requests) and requests[at][1].max() <= number:
            stream, numbers = requests[at]
            yield stream, np.stack([held[int(each)] for each in numbers.flat]).reshape(*numbers.shape, *pixels.shape)
            held = {each: frame for each, frame in held.items() if last_use[each] > at}
            at += 1
