"""Where work runs: in this process, or on Ray. Operations say what to do, and never know which of the two does it."""

import gc
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar

from videoprose.common.devices import Hardware, choose_device, free_gpu_memory, measure_gigaflops
from videoprose.common.errors import UsageError
from videoprose.pipeline.engine.executors.in_process import LocalPool
from videoprose.pipeline.engine.executors.ray_start import attached_ray, local_ray
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.op import Needs, Process

if TYPE_CHECKING:
    from videoprose.pipeline.engine.executors.ray_pool import RayPool

Chunks = Sequence[Sequence[Any]]
Finding = TypeVar("Finding")


class ExecutionSettings(Protocol):
    @property
    def executor(self) -> str: ...
    @property
    def ray_address(self) -> str | None: ...
    @property
    def workers(self) -> int | None: ...
    @property
    def device(self) -> str: ...


class Executor:
    """Owns the workers, and with them the loaded models. It starts Ray, or attaches to it, when that is first needed.

    Models live either in this process or in Ray's workers, never in both, so that one process owns a GPU at a time.
    """

    def __init__(self, config: ExecutionSettings, keeps_models: bool = False) -> None:
        """Without `keeps_models`, a model is unloaded when another is needed or its stage ends, which saves memory."""
        if config.ray_address and config.executor == "local":
            raise UsageError("ray_address names a cluster, but executor is local. Remove one of them.")
        self._config, self._keeps_models = config, keeps_models
        self._ray = ExitStack()
        self._local_pool = LocalPool()
        self._ray_pool: RayPool | None = None
        self._last_model: str | None = None
        self._began = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def release(self) -> None:
        """Unload every model, and stop Ray if it was started here. A later operation starts what it needs again."""
        try:
            self._unload()
        finally:
            self._ray.close()

    def stage_ended(self) -> None:
        if not self._keeps_models:
            self._unload()

    def check_nodes(self, reads: Sequence[Path], writes: Sequence[Path]) -> None:
        """Fail now if a cluster's node can't see what its workers will read, or can't write where they will."""
        if self._config.ray_address:
            self._connect()
            from videoprose.pipeline.engine.executors.ray_nodes import check_nodes

            check_nodes(reads, writes)

    def has_gpu(self) -> bool:
        """Whether an operation that can use a GPU would get one."""
        if not self._config.ray_address or self._config.device == "cpu":
            return choose_device(self._config.device).type == "cuda"
        self._connect()
        from videoprose.pipeline.engine.executors.ray_pool import has_gpus

        return has_gpus()

    def hardware(self) -> Hardware:
        """Describe what such an operation would run on."""
        return self._ask_device(Hardware.of)

    def gigaflops(self) -> float:
        """Measure how fast that multiplies matrices."""
        return self._ask_device(measure_gigaflops)

    def map(
        self, process: Process, needs: Needs, chunks: Chunks, size: float, stopping: Event | None = None
    ) -> Generator[tuple[int, list[Record]], None, None]:
        """Yield each chunk's number and records as it finishes. Once `stopping` is set, no other chunk is begun.

        `size` is that of all the items, in the unit of `needs.ray_above`.
        """
        stopping = stopping or Event()
        device = "cpu" if needs.gpu == "unused" else self._config.device
        if needs.model and needs.model != self._last_model:
            self.stage_ended()
            self._last_model = needs.model
        if self._uses_ray(needs, len(chunks), size, device):
            if needs.model:
                self._unload_local()
            yield from self._map_on_ray(process, needs, chunks, device, stopping)
        else:
            if needs.model:
                self._stop_ray_workers()
            self._start_clock()
            yield from self._local_pool.map(process, needs, chunks, device, stopping)

    def started_at(self) -> float:
        """Return when the last operation began, plus the time that this process then spent loading models."""
        return self._began + self._local_pool.loading_seconds()

    def _ask_device(self, question: Callable[[str], Finding]) -> Finding:
        """Return `question(device)`. On a cluster, a node is asked."""
        if not self._config.ray_address:
            return question(self._config.device)
        self._connect()
        from videoprose.pipeline.engine.executors.ray_nodes import ask_a_node

        return ask_a_node(question, self.has_gpu())

    def _uses_ray(self, needs: Needs, chunks: int, size: float, device: str) -> bool:
        if device == "mps":  # Ray can't place work on it
            return False
        if self._config.executor != "auto":
            return self._config.executor == "ray"
        return bool(self._config.ray_address) or (chunks > 1 and size > needs.ray_above)

    def _map_on_ray(
        self, process: Process, needs: Needs, chunks: Chunks, device: str, stopping: Event
    ) -> Generator[tuple[int, list[Record]], None, None]:
        self._connect()
        from videoprose.pipeline.engine.executors.placement import place
        from videoprose.pipeline.engine.executors.ray_pool import RayPool, has_gpus, live_nodes

        # Ray counts GPUs that PyTorch may be unable to use.
        if device == "auto" and not self._config.ray_address and has_gpus() and choose_device(device).type == "cpu":
            device = "cpu"
        placement = place(needs, live_nodes(), len(chunks), self._config.workers, device)
        if not (self._ray_pool and self._ray_pool.placement.covers(placement, needs)):
            self._stop_ray_workers()
            self._ray_pool = RayPool(placement, device)
        self._start_clock()
        try:
            yield from self._ray_pool.map(process, needs, chunks, stopping)
        except BaseException:
            self._stop_ray_workers()  # some may still be busy
            raise

    def _start_clock(self) -> None:
        self._began = time.monotonic() - self._local_pool.loading_seconds()

    def _unload(self) -> None:
        self._stop_ray_workers()
        self._unload_local()
        self._last_model = None

    def _unload_local(self) -> None:
        if self._local_pool.close():
            gc.collect()
        free_gpu_memory()  # training leaves a cache too, though it loads its model outside the pool

    def _stop_ray_workers(self) -> None:
        if self._ray_pool:
            pool, self._ray_pool = self._ray_pool, None
            pool.kill()

    def _connect(self) -> None:
        address = self._config.ray_address
        self._ray.enter_context(attached_ray(address) if address else local_ray())
