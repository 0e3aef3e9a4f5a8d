"""What runs inside Ray's actors. Each loads its models with its first call, so that a failure is that call's error."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayActorError

from videoprose.pipeline.engine.executors.job import Job, Resources, Server, Worker, start_worker
from videoprose.pipeline.engine.journal import Record

DEATHS = (RayActorError, OutOfMemoryError)


class ServerHost:
    """A job's server on one GPU. Calls come in on many threads, and share batches."""

    def __init__(self, job: Job, resources: Resources) -> None:
        self._job, self._resources = job, resources
        self._loading = threading.Lock()
        self._server: Server | None = None

    def ready(self) -> None:
        pass

    def layout(self) -> Any:
        return self._loaded().layout()

    def answer(self, queue: str, request: Any) -> Any:
        return self._loaded().submit(queue, request).result()

    def _loaded(self) -> Server:
        assert self._job.make_server is not None
        with self._loading:
            self._server = self._server or self._job.make_server(self._resources)
            return self._server


class _RemoteServer:
    actor: Any = None

    def layout(self) -> Any:
        return ray.get(self.actor.layout.remote())

    def submit(self, queue: str, request: Any) -> Future[Any]:
        future: Future[Any] = self.actor.answer.remote(queue, request).future()
        return future

    def close(self) -> None:
        pass


class WorkerHost:
    def __init__(self, job: Job, resources: Resources) -> None:
        self._job, self._resources = job, resources
        self._worker: Worker | None = None
        self._remote = _RemoteServer()
        self._cleanup = ExitStack()  # never closed: the actor's end is the process's

    def ready(self) -> None:
        pass

    def run(self, chunk: Sequence[Any], server: Any) -> list[Record] | None:
        """None if the GPU server that it was given has died."""
        self._remote.actor = server
        resources = self._resources if server is None else replace(self._resources, server=self._remote)
        try:
            self._worker = self._worker or start_worker(self._job, resources, self._cleanup)
            return self._worker.run(chunk)
        except DEATHS:
            return None
