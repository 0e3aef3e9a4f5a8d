"""Where work runs. Steps say what to do; they never know which of these does it."""

import time
from collections.abc import Generator, Sequence
from contextlib import ExitStack
from pathlib import Path
from threading import Event
from typing import Any, Protocol, Self

from videoprose.common.devices import Hardware, choose_device
from videoprose.common.errors import UsageError
from videoprose.pipeline.engine.executors.in_process import map_in_process
from videoprose.pipeline.engine.executors.job import Job
from videoprose.pipeline.engine.executors.ray_start import attached_ray, local_ray
from videoprose.pipeline.engine.journal import Record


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
    """Starts Ray, or attaches to it, the first time that it is needed, and lets go on leaving the `with` block."""

    def __init__(self, config: ExecutionSettings) -> None:
        if config.ray_address and config.executor == "local":
            raise UsageError("ray_address names a cluster, but executor is local. Drop one of them.")
        self._config = config
        self._ray = ExitStack()
        self.ready_at = 0.0  # when the last job began; in this process, once its workers had loaded their models

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def release(self) -> None:
        """Stop Ray, if it was started here. A later job starts it again."""
        self._ray.close()

    def check_nodes(self, reads: Sequence[Path], writes: Sequence[Path]) -> None:
        """On a cluster, fail now if a node can't see what its workers will read, or can't write where they will."""
        if self._config.ray_address:
            self._connect()
            from videoprose.pipeline.engine.executors.ray_nodes import check_nodes

            check_nodes(reads, writes)

    def has_gpu(self) -> bool:
        """Whether a job that can use one would get one."""
        if not self._config.ray_address or self._config.device == "cpu":
            return choose_device(self._config.device).type == "cuda"
        self._connect()
        from videoprose.pipeline.engine.executors.ray_pool import has_gpus

        return has_gpus()

    def hardware(self) -> Hardware:
        """What such a job would run on. On a cluster, a node is asked."""
        if not self._config.ray_address:
            return Hardware.of(self._config.device)
        self._connect()
        from videoprose.pipeline.engine.executors.ray_nodes import hardware_of_a_node

        return hardware_of_a_node(self.has_gpu())

    def map(
        self, job: Job, chunks: Sequence[Sequence[Any]], stopping: Event | None = None
    ) -> Generator[tuple[int, list[Record]], None, None]:
        """Each chunk's number and records, as they finish. Once `stopping` is set, a paid job begins no other."""
        config, stopping = self._config, stopping or Event()
        device = config.device if job.uses_gpu else "cpu"
        pays = config.ray_address or sum(map(len, chunks)) > job.most_in_process
        if device != "mps" and (config.executor == "ray" or (config.executor == "auto" and pays)):  # Ray knows no mps
            self._connect()
            from videoprose.pipeline.engine.executors.ray_pool import has_gpus, map_on_ray

            if device == "auto" and not config.ray_address and has_gpus():
                # Ray counts GPUs that PyTorch may be unable to use.
                device = "cpu" if choose_device(device).type == "cpu" else device
            self._note_ready()
            yield from map_on_ray(job, chunks, config.workers, device, stopping)
        else:
            yield from map_in_process(job, chunks, device, stopping, self._note_ready)

    def _note_ready(self) -> None:
        self.ready_at = time.monotonic()

    def _connect(self) -> None:
        address = self._config.ray_address
        self._ray.enter_context(attached_ray(address) if address else local_ray())
