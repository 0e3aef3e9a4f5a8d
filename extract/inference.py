"""Running the backbones on windows of frames: batch by batch on a CPU, and in large shared batches on a GPU.

It needs torch and the backbones' libraries, and none of the project's other dependencies.
"""

import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from videoprose.common.batching import Batcher, Request
from videoprose.common.devices import is_out_of_memory, one_torch_thread
from videoprose.common.errors import UserError
from videoprose.extract.backbone_runner import CPU_FRAMES_PER_REQUEST, BackboneRunner, Layout, Output
from videoprose.extract.backbones.base import Backbone
from videoprose.extract.video import Pixels

MOST_THREADS = 16
GPU_FRAMES_PER_BATCH = 512
GPU_FRAMES_PER_REQUEST = 64
SMALLEST_GPU_BATCH = 8  # frames, or one window if that has more


def start_inference(
    backbones: Mapping[str, Backbone], device: torch.device, precision: str, threads: int
) -> BackboneRunner:
    if device.type == "cuda":
        return GpuRunner(backbones, device, torch.float32 if precision == "float32" else torch.float16)
    if precision == "int8":
        for backbone in backbones.values():
            backbone.quantise()
    return CpuRunner(backbones, min(threads, MOST_THREADS))


class _LocalRunner(BackboneRunner):
    def __init__(self, backbones: Mapping[str, Backbone], device: torch.device, dtype: torch.dtype) -> None:
        self._backbones = {stream: backbone.to(device, dtype) for stream, backbone in backbones.items()}
        self._windows = {stream: backbone.window for stream, backbone in backbones.items()}
        self._device, self._dtype = device, dtype

    def _prepared(self, stream: str, pixels: Tensor) -> Tensor:
        """Move frames to the device as bytes, and resize and normalise them there."""
        windows = pixels.to(self._device, non_blocking=True).permute(0, 1, 4, 2, 3)
        return self._backbones[stream].prepare(windows).to(self._device, self._dtype)


class CpuRunner(_LocalRunner):
    """Each request is computed on one thread, and requests run side by side.

    So the features are the same to the bit however many threads or workers there are, and whichever made them.
    """

    def __init__(self, backbones: Mapping[str, Backbone], threads: int) -> None:
        super().__init__(backbones, torch.device("cpu"), torch.float32)
        self._threads = threads
        self._pool = ThreadPoolExecutor(threads)
        # A thread keeps the count that PyTorch had when it first asked. So all of the pool's threads ask now, and
        # other models in this process get their usual count back.
        all_started = threading.Barrier(threads)

        def start(_: int) -> None:
            torch.get_num_threads()
            all_started.wait()

        with one_torch_thread():
            list(self._pool.map(start, range(threads)))

    def layout(self) -> Layout:
        return Layout(self._windows, CPU_FRAMES_PER_REQUEST, requests_in_flight=2 * self._threads)

    def submit(self, stream: str, pixels: Pixels) -> Future[Output]:
        return self._pool.submit(self._infer, stream, pixels)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    @torch.inference_mode()
    def _infer(self, stream: str, pixels: Pixels) -> Output:
        return self._backbones[stream](self._prepared(stream, torch.from_numpy(pixels))).half().numpy()


class GpuRunner(_LocalRunner):
    """Requests from any number of videos share batches. A caller waits until its own is answered."""

    def __init__(self, backbones: Mapping[str, Backbone], device: torch.device, dtype: torch.dtype) -> None:
        try:
            super().__init__(backbones, device, dtype)
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise _too_little_memory("the backbones' weights") from error
            raise
        self.batcher = Batcher(self._infer, GPU_FRAMES_PER_BATCH, _explained)

    def layout(self) -> Layout:
        return Layout(self._windows, GPU_FRAMES_PER_REQUEST, requests_in_flight=2)

    def submit(self, stream: str, pixels: Pixels) -> Future[Output]:
        # Copied on the caller's thread into pinned memory, from which the GPU fetches it fastest.
        pinned = torch.empty(pixels.shape, dtype=torch.uint8, pin_memory=self._device.type == "cuda")
        pinned.numpy()[:] = pixels
        frames_per_window = pixels.shape[1]
        parts = pinned.split(max(1, SMALLEST_GPU_BATCH // frames_per_window))
        requests = [Request(stream, len(part) * frames_per_window, part) for part in parts]
        answer: Future[Output] = Future()
        answer.set_result(np.concatenate(self.batcher.submit(requests).result()))
        return answer

    def close(self) -> None:
        pass

    @torch.inference_mode()
    def _infer(self, requests: Sequence[Request]) -> list[Output]:
        stream, parts = str(requests[0].kind), [request.content for request in requests]
        # Videos differ in shape until they are prepared.
        features = self._backbones[stream](torch.cat([self._prepared(stream, part) for part in parts])).half().cpu()
        per_window = len(features) // sum(map(len, parts))
        return [each.numpy() for each in features.split([len(part) * per_window for part in parts])]


def _explained(error: Exception, request: Request) -> Exception:
    return _too_little_memory(f"the {request.kind} backbone") if is_out_of_memory(error) else error


def _too_little_memory(what: str) -> UserError:
    return UserError(
        f"The GPU has too little free memory for {what}. Stop what else uses it, choose a smaller backbone, or pass "
        "--set device=cpu."
    )
