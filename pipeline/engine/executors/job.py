"""What an executor is asked to run."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import Any

from videoprose.common.errors import VideoError
from videoprose.extract.row_maker import RowMaker
from videoprose.pipeline.engine.journal import Record


@dataclass(frozen=True)
class Resources:
    """One worker's share."""

    device: str
    threads: int
    row_maker: RowMaker | None = None  # for a job that has backbones


class Worker(ABC):
    """Loads its models once, when it is made."""

    @abstractmethod
    def run(self, chunk: Sequence[Any]) -> list[Record]:
        """A record for each item."""

    def close(self) -> None:  # noqa: B027 - most workers hold nothing
        pass


class VideoWorker(Worker):
    """Takes videos one at a time. One that can't be used becomes a failure record, and the rest go on."""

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
    handful: int  # up to this many items are done sooner than Ray starts
    chunk_size: int = 1
    uses_gpu: bool = False
    gigabytes: float = 1.0  # of memory, per worker
    # The backbones. On a CPU each worker has its own. A GPU has one set, which workers on CPUs feed with frames.
    make_row_maker: Callable[[Resources], RowMaker] | None = None


def start_worker(job: Job, resources: Resources, cleanup: ExitStack) -> Worker:
    """With backbones of its own, unless `resources` brings some."""
    if job.make_row_maker is not None and resources.row_maker is None:
        resources = replace(resources, row_maker=cleanup.enter_context(closing(job.make_row_maker(resources))))
    return cleanup.enter_context(closing(job.make_worker(resources)))


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
