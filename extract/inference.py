"""Running the backbones on windows of frames: batch by batch on a CPU, and in large shared batches on a GPU.

It needs torch and the backbones' libraries, and none of the project's other dependencies.
"""

import queue
import threading
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import NamedTuple

import torch
from torch import Tensor

from videoprose.common.devices import is_out_of_memory, one_torch_thread
from videoprose.common.errors import UserError
from videoprose.extract.backbones.base import Backbone
from videoprose.extract.row_maker import CPU_FRAMES_PER_REQUEST, Layout, Output, RowMaker
from videoprose.extract.video import Pixels

MOST_THREADS = 16
GPU_FRAMES_PER_BATCH = 512
GPU_LANES = 2  # one copies frames over while the other computes
GPU_REQUESTS_WAITING = 64


def start_inference(backbones: Mapping[str, Backbone], device: torch.device, precision: str, threads: int) -> RowMaker:
    if device.type == "cuda":
        return SharedBatches(backbones, device, torch.float32 if precision == "float32" else torch.float16)
    if precision == "int8":
        for backbone in backbones.values():
            backbone.quantise()
    return SeparateBatches(backbones, min(threads, MOST_THREADS))


class _Inference(RowMaker):
    def __init__(self, backbones: Mapping[str, Backbone], device: torch.device, dtype: torch.dtype) -> None:
        self._backbones = {stream: backbone.to(device, dtype) for stream, backbone in backbones.items()}
        self._windows = {stream: backbone.window for stream, backbone in backbones.items()}
        self._device, self._dtype = device, dtype

    def _prepared(self, stream: str, pixels: Tensor) -> Tensor:
        """Frames reach the device as bytes, and are resized and normalised there."""
        windows = pixels.to(self._device, non_blocking=True).permute(0, 1, 4, 2, 3)
        return self._backbones[stream].prepare(windows).to(self._device, self._dtype)


class SeparateBatches(_Inference):
    """Each batch is computed on one thread, and batches run side by side.

    So the rows are the same to the bit however many threads or workers there are, and whichever made them.
    """

    def __init__(self, backbones: Mapping[str, Backbone], threads: int) -> None:
        super().__init__(backbones, torch.device("cpu"), torch.float32)
        self._threads, self._open = threads, ExitStack()
        self._open.enter_context(one_torch_thread())
        self._pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
        self._open.callback(self._pool.shutdown, cancel_futures=True)

    def layout(self) -> Layout:
        return Layout(self._windows, CPU_FRAMES_PER_REQUEST, requests_in_flight=2 * self._threads)

    def submit(self, stream: str, pixels: Pixels) -> Future[Output]:
        return self._pool.submit(self._infer, stream, pixels)

    def close(self) -> None:
        self._open.close()

    @torch.inference_mode()
    def _infer(self, stream: str, pixels: Pixels) -> Output:
        return self._backbones[stream](self._prepared(stream, torch.from_numpy(pixels))).half().numpy()


class _Request(NamedTuple):
    stream: str
    pixels: Tensor
    answer: Future[Output]


class SharedBatches(_Inference):
    """Whatever is waiting, from any number of videos, becomes one batch. Callers block while the queue is full."""

    def __init__(self, backbones: Mapping[str, Backbone], device: torch.device, dtype: torch.dtype) -> None:
        try:
            super().__init__(backbones, device, dtype)
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise _too_little_memory("the backbones' weights") from error
            raise
        self.frames_per_batch = GPU_FRAMES_PER_BATCH  # halved whenever memory runs out
        self._on_gpu = device.type == "cuda"
        if self._on_gpu:
            torch.cuda.synchronize(device)  # the lanes' streams don't wait for the weights
        self._waiting: queue.Queue[_Request | None] = queue.Queue(GPU_REQUESTS_WAITING)
        self._gathering, self._shrinking = threading.Lock(), threading.Lock()
        self._turns, self._lanes_at_once = threading.Semaphore(GPU_LANES), GPU_LANES
        self._lanes = [threading.Thread(target=self._serve, daemon=True) for _ in range(GPU_LANES)]
        for lane in self._lanes:
            lane.start()

    def layout(self) -> Layout:
        return Layout(self._windows, frames_per_request=64, requests_in_flight=2)

    def submit(self, stream: str, pixels: Pixels) -> Future[Output]:
        # Copied on the caller's thread into pinned memory, from which the GPU can fetch it while it computes.
        held = torch.empty(pixels.shape, dtype=torch.uint8, pin_memory=self._on_gpu)
        held.numpy()[:] = pixels
        request = _Request(stream, held, Future())
        self._waiting.put(request)
        return request.answer

    def close(self) -> None:
        for _ in self._lanes:
            self._waiting.put(None)
        for lane in self._lanes:
            lane.join()

    def _serve(self) -> None:
        if self._on_gpu:
            torch.cuda.set_stream(torch.cuda.Stream(self._device))
        while requests := self._gather():
            for stream in {request.stream for request in requests}:
                batch = [request for request in requests if request.stream == stream]
                try:
                    answers = self._answer(stream, [request.pixels for request in batch])
                except Exception as error:  # the callers raise it
                    for request in batch:
                        request.answer.set_exception(error)
                else:
                    for request, rows in zip(batch, answers, strict=True):
                        request.answer.set_result(rows)

    def _gather(self) -> list[_Request]:
        """Waits for the first request only. Empty once closed."""
        requests: list[_Request] = []
        room = self.frames_per_batch * len(self._backbones)
        with self._gathering, suppress(queue.Empty):
            while room > 0 and (request := self._waiting.get(block=not requests)) is not None:
                requests.append(request)
                room -= request.pixels.shape[0] * request.pixels.shape[1]
            if requests and room > 0:
                self._waiting.put(None)  # this lane isn't done yet
        return requests

    def _answer(self, stream: str, requests: list[Tensor]) -> list[Output]:
        with self._turns:
            rows = self._try(stream, requests)
        if rows is None:
            rows = self._try_alone(stream, requests)
        rows_per_window = len(rows) // sum(map(len, requests))
        return [part.numpy() for part in rows.split([len(pixels) * rows_per_window for pixels in requests])]

    def _try(self, stream: str, requests: list[Tensor]) -> Tensor | None:
        """None if memory runs out."""
        size = max(1, self.frames_per_batch // requests[0].shape[1])
        try:
            return torch.cat([self._infer(stream, parts) for parts in _regrouped(requests, size)])
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            return None

    def _try_alone(self, stream: str, requests: list[Tensor]) -> Tensor:
        """The other lane may have held the memory. So lanes take turns from now on, and only then do batches shrink."""
        window = requests[0].shape[1]
        with self._shrinking:
            if self._lanes_at_once > 1:
                for _ in range(self._lanes_at_once - 1):
                    self._turns.acquire()
                self._lanes_at_once = 1
            with self._turns:
                torch.cuda.empty_cache()  # what the other lane's stream has cached
                while (rows := self._try(stream, requests)) is None:
                    if (tried := min(self.frames_per_batch // window, sum(map(len, requests)))) <= 1:
                        raise _too_little_memory(f"the {stream} backbone")
                    self.frames_per_batch = tried // 2 * window
                    torch.cuda.empty_cache()
                return rows

    @torch.inference_mode()
    def _infer(self, stream: str, parts: list[Tensor]) -> Tensor:
        # Videos differ in shape until they are prepared.
        return self._backbones[stream](torch.cat([self._prepared(stream, part) for part in parts])).half().cpu()


def _too_little_memory(what: str) -> UserError:
    return UserError(
        f"The GPU has too little free memory for {what}. Stop what else uses it, choose a smaller backbone, or pass "
        "--set device=cpu."
    )


def _regrouped(requests: list[Tensor], size: int) -> list[list[Tensor]]:
    """The same windows in the same order, at most `size` to a group."""
    groups: list[list[Tensor]] = [[]]
    for part in (part for pixels in requests for part in pixels.split(size)):
        if sum(map(len, groups[-1])) + len(part) > size:
            groups.append([])
        groups[-1].append(part)
    return groups
