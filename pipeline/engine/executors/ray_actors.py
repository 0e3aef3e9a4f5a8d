"""What runs inside Ray's actors. Each loads its models with its first call, so that a failure is that call's error."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayActorError

from videoprose.extract.row_maker import Layout, Output, RowMaker
from videoprose.extract.video import Pixels
from videoprose.pipeline.engine.executors.job import Job, Resources, Worker, start_worker
from videoprose.pipeline.engine.journal import Record

DEATHS = (RayActorError, OutOfMemoryError)


class GpuServer:
    """The backbones on one GPU. Calls come in on many threads, and share batches."""

    def __init__(self, job: Job, resources: Resources) -> None:
        self._job, self._resources = job, resources
        self._loading = threading.Lock()
        self._row_maker: RowMaker | None = None

    def ready(self) -> None:
        pass

    def layout(self) -> Layout:
        return self._loaded().layout()

    def rows(self, stream: str, pixels: Pixels) -> Output:
        return self._loaded().submit(stream, pixels).result()

    def _loaded(self) -> RowMaker:
        assert self._job.make_row_maker is not None
        with self._loading:
            self._row_maker = self._row_maker or self._job.make_row_maker(self._resources)
            return self._row_maker


class _RemoteRowMaker(RowMaker):
    server: Any = None

    def layout(self) -> Layout:
        layout: Layout = ray.get(self.server.layout.remote())
        return layout

    def submit(self, stream: str, pixels: Pixels) -> Future[Output]:
        future: Future[Output] = self.server.rows.remote(stream, pixels).future()
        return future

    def close(self) -> None:
        pass


class WorkerHost:
    def __init__(self, job: Job, resources: Resources) -> None:
        self._job, self._resources = job, resources
        self._worker: Worker | None = None
        self._remote = _RemoteRowMaker()
        self._cleanup = ExitStack()  # never closed: the actor's end is the process's

    def ready(self) -> None:
        pass

    def run(self, chunk: Sequence[Any], server: Any) -> list[Record] | None:
        """None if the GPU server that it was given has died."""
        self._remote.server = server
        resources = self._resources if server is None else replace(self._resources, row_maker=self._remote)
        try:
            self._worker = self._worker or start_worker(self._job, resources, self._cleanup)
            return self._worker.run(chunk)
        except DEATHS:
            return None
