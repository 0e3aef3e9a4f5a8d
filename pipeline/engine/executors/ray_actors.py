"""What runs inside Ray's actors. A model is loaded by the first call that needs it, whose error a failure then is."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, cast

import ray
from ray.exceptions import OutOfMemoryError, RayActorError

from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.op import Process
from videoprose.pipeline.engine.worker import Device, Loaded, ModelCache, Worker

DEATHS = (RayActorError, OutOfMemoryError)

ModelSpec = tuple[Callable[..., Any], tuple[Any, ...]]  # a loading function and its arguments


class GpuServer:
    """Runs the shared models on one GPU. Calls come in on many threads, and share batches."""

    def __init__(self, device: Device) -> None:
        self._worker = Worker(device, ModelCache())

    def ready(self) -> None:
        pass

    def layout(self, model: ModelSpec) -> Any:
        load, arguments = model
        return self._worker.load_shared(load, *arguments).layout()

    def submit(self, model: ModelSpec, *request: Any) -> Any:
        load, arguments = model
        return self._worker.load_shared(load, *arguments).submit(*request).result()


class RayWorker(Worker):
    def __init__(self, device: Device) -> None:
        super().__init__(device, ModelCache())
        self.gpu_server: Any = None
        self._latest = ModelCache()  # holds the present operation, with any files that it has opened

    def ready(self) -> None:
        pass

    def run(self, process_reference: list[Any], chunk: Sequence[Any], gpu_server: Any) -> list[Record] | None:
        """Process a chunk. Returns None if the GPU server that it was given has died."""
        self.gpu_server = gpu_server
        try:
            process: Process = self._latest.get(_fetch, *process_reference)
            return process(self, chunk)
        except DEATHS:
            return None

    def load_shared(self, load: Callable[..., Loaded], *arguments: Any) -> Loaded:
        if self.gpu_server is None:
            return super().load_shared(load, *arguments)
        return cast(Loaded, _RemoteModel(self, (load, arguments)))


def _fetch(reference: Any) -> Any:
    return ray.get(reference)


class _RemoteModel:
    """Stands for a shared model on whichever GPU server the worker has at the moment."""

    def __init__(self, worker: RayWorker, model: ModelSpec) -> None:
        self._worker, self._model = worker, model

    def layout(self) -> Any:
        return ray.get(self._worker.gpu_server.layout.remote(self._model))

    def submit(self, *request: Any) -> Future[Any]:
        future: Future[Any] = self._worker.gpu_server.submit.remote(self._model, *request).future()
        return future
