"""What an executor is asked to run."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import Any, Protocol

from videoprose.common.errors import VideoError
from videoprose.pipeline.engine.journal import Record


class Server(Protocol):
    """What a job keeps on its device. On a CPU each worker has its own. A GPU has one, which workers on CPUs feed."""

    def layout(self) -> Any:
        """How it wants to be asked."""

    def submit(self, queue: str, request: Any, /) -> Future[Any]: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class Resources:
    """One worker's share."""

    device: str
    threads: int
    server: Server | None = None


class Worker(ABC):
    """Loads its models once, when it is made."""

    @abstractmethod
    def run(self, chunk: Sequence[Any]) -> list[Record]:
        """A record for each item."""

    def close(self) -> None:  # noqa: B027 - most workers hold nothing
        pass


class ItemWorker(Worker):
    """Takes items one at a time. One that can't be used becomes a failure record, and the rest go on."""

    @abstractmethod
    def process(self, item: Any) -> Record: ...

    def failure(self, item: Any, error: VideoError) -> Record:
        return {"failure": str(error)}

    def run(self, chunk: Sequence[Any]) -> list[Record]:
        records = []
        for item in chunk:
            try:
                records.append(self.process(item))
            except VideoError as error:
                records.append(self.failure(item, error))
        return records


@dataclass(frozen=True)
class Job:
    label: str
    make_worker: Callable[[Resources], Worker]  # must pickle
    most_in_process: int  # up to this many items are done sooner than Ray starts
    chunk_size: int = 1
    uses_gpu: bool = False
    gigabytes: float = 1.0  # of memory, per worker
    waiting_workers: int | None = None  # threads for work that mostly waits on a network, when it runs in this process
    most_workers: int | None = None  # on Ray
    is_paid: bool = False  # then what is in flight is waited for, whatever ends the job
    make_server: Callable[[Resources], Server] | None = None
    feeder_gigabytes: float = 0.75  # of a worker whose server is on a GPU


def start_worker(job: Job, resources: Resources, cleanup: ExitStack) -> Worker:
    """With a server of its own, unless `resources` brings one."""
    if job.make_server is not None and resources.server is None:
        resources = replace(resources, server=cleanup.enter_context(closing(job.make_server(resources))))
    return cleanup.enter_context(closing(job.make_worker(resources)))


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
