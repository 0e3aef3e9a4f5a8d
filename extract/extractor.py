"""One pass over a video, feeding every stream's backbone. Memory doesn't grow with the video's length."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from videoprose.common.devices import one_torch_thread
from videoprose.common.errors import VideoError
from videoprose.extract.backbones import load_backbone
from videoprose.extract.decoder_process import DecoderProcess
from videoprose.extract.sampling import sample_times
from videoprose.extract.settings import FeatureSettings, Recipe, Stream
from videoprose.extract.store import Features
from videoprose.extract.video import Pixels, VideoInfo

FRAMES_PER_BATCH = {"cpu": 8, "cuda": 128}
MOST_THREADS = 16

Job = tuple[Stream, NDArray[np.intp]]  # a batch: for each of its windows, the numbers of the decoded frames


class Extractor:
    """Each batch is computed on one thread, and batches run side by side.

    So the rows are the same to the bit however many threads or workers there are, and whichever made them.
    """

    def __init__(
        self, settings: FeatureSettings, recipes: Sequence[Recipe], device: torch.device, threads: int
    ) -> None:
        self._settings, self._device = settings, device
        self._dtype = torch.float16 if device.type == "cuda" and settings.precision == "auto" else torch.float32
        self._threads = min(threads, MOST_THREADS) if device.type == "cpu" else 1
        self._backbones = {
            recipe.stream: load_backbone(recipe, settings.weights_of(recipe.stream)).to(device, self._dtype)
            for recipe in recipes
        }
        self._decoder = DecoderProcess(settings.decode_deadline)

    def close(self) -> None:
        self._decoder.close()

    def extract(self, path: Path, info: VideoInfo, streams: Sequence[Stream]) -> dict[Stream, Features]:
        times = sample_times(info.duration, self._settings.rate, self._settings.count)
        layouts = {stream: self._backbones[stream].window.layout(times, info.duration) for stream in streams}
        needed = np.unique(np.concatenate([windows.ravel() for windows, _ in layouts.values()]))
        jobs: list[Job] = []
        for stream, (windows, _) in layouts.items():
            size = max(1, FRAMES_PER_BATCH[self._device.type] // windows.shape[1])
            jobs += [(stream, needed.searchsorted(windows[at : at + size])) for at in range(0, len(windows), size)]
        jobs.sort(key=lambda job: job[1].max())

        with closing(self._decoder.frames(path, info, needed.tolist(), self._settings.decode_size)) as frames:
            outputs = self._run(_batches(jobs, frames))
        places = self._decoder.damaged_places
        warning = f"is damaged in {places} places, which were skipped or patched" if places else None
        features = {}
        for stream, (_, kept) in layouts.items():
            rows = np.concatenate([output for job, output in zip(jobs, outputs, strict=True) if job[0] == stream])[kept]
            if not np.isfinite(rows).all():
                raise VideoError(
                    f"gave {stream} features that aren't finite; check the backbone's weights and precision"
                )
            features[stream] = Features(rows, times, warning)
        return features

    def _run(self, batches: Iterator[tuple[Stream, Pixels]]) -> list[NDArray[Any]]:
        outputs = []
        running: deque[Future[NDArray[Any]]] = deque()
        with _single_threaded_pool(self._threads) as pool:
            for stream, pixels in batches:
                running.append(pool.submit(self.infer, stream, pixels))
                if len(running) > 2 * self._threads:
                    outputs.append(running.popleft().result())
            return outputs + [future.result() for future in running]

    @torch.inference_mode()
    def infer(self, stream: Stream, pixels: Pixels) -> NDArray[np.float16]:
        """Rows for windows of bytes [windows, frames, height, width, 3], which are normalised on the device."""
        backbone = self._backbones[stream]
        windows = torch.from_numpy(pixels).to(self._device).permute(0, 1, 4, 2, 3)
        return backbone(backbone.prepare(windows).to(self._device, self._dtype)).half().cpu().numpy()


def _batches(jobs: list[Job], frames: Iterator[Pixels]) -> Iterator[tuple[Stream, Pixels]]:
    """Each job's pixels. A frame is held only until the last job that needs it."""
    last_use = {int(number): at for at, (_, numbers) in enumerate(jobs) for number in numbers.flat}
    held: dict[int, Pixels] = {}
    at = 0
    for number, pixels in enumerate(frames):
        held[number] = pixels
        while at < len(jobs) and jobs[at][1].max() <= number:
            stream, numbers = jobs[at]
            yield stream, np.stack([held[int(each)] for each in numbers.flat]).reshape(*numbers.shape, *pixels.shape)
            held = {each: frame for each, frame in held.items() if last_use[each] > at}
            at += 1


@contextmanager
def _single_threaded_pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    with one_torch_thread():
        pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)
