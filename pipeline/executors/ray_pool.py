"""A job on a pool of Ray actors. A worker that dies is replaced, and its chunk is run again."""

import logging
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from typing import Any

import psutil
import ray
from ray.exceptions import OutOfMemoryError, RayActorError, RayTaskError

from videoprose.common.errors import UserError
from videoprose.pipeline.executors.job import Job, Resources, Worker
from videoprose.pipeline.journal import Record

log = logging.getLogger(__name__)

ATTEMPTS = 3


class _Host:
    """The actor. Its worker is made with the first chunk, so a model that won't load raises its own error."""

    def __init__(self, job: Job, resources: Resources) -> None:
        self._job, self._resources = job, resources
        self._worker: Worker | None = None

    def run(self, chunk: Sequence[Any]) -> list[Record]:
        self._worker = self._worker or self._job.make_worker(self._resources)
        return self._worker.run(chunk)


def map_on_ray(
    job: Job, chunks: Sequence[Sequence[Any]], workers: int | None, device: str
) -> Iterator[tuple[int, list[Record]]]:
    count, resources, share = _plan(job, len(chunks), workers, device)
    actor_type: Any = ray.remote(_Host).options(**share)
    waiting = deque(range(len(chunks)))
    deaths: Counter[int] = Counter()
    idle = [actor_type.remote(job, resources) for _ in range(count)]
    busy: dict[Any, tuple[Any, int]] = {}
    try:
        while waiting or busy:
            while idle and waiting:
                actor, number = idle.pop(), waiting.popleft()
                busy[actor.run.remote(chunks[number])] = actor, number
            (finished,), _ = ray.wait(list(busy))
            actor, number = busy.pop(finished)
            idle.append(actor)
            try:
                yield number, ray.get(finished)
            except RayTaskError as error:
                raise (error.cause if isinstance(error.cause, UserError) else error) from None
            except (RayActorError, OutOfMemoryError):
                log.warning("A Ray worker died. Another takes its place.")
                ray.kill(idle.pop())
                idle.append(actor_type.remote(job, resources))
                deaths[number] += 1
                if deaths[number] < ATTEMPTS:
                    waiting.appendleft(number)
                else:
                    reason = f"killed its worker {ATTEMPTS} times, perhaps for lack of memory; try fewer workers"
                    yield number, [{"failure": reason} for _ in chunks[number]]
    finally:
        for actor in [*idle, *(actor for actor, _ in busy.values())]:
            ray.kill(actor)


def _plan(job: Job, chunks: int, workers: int | None, device: str) -> tuple[int, Resources, dict[str, float]]:
    """How many workers, what each is told that it has, and what Ray reserves for it."""
    cluster = ray.cluster_resources()
    cores = max(1, int(cluster.get("CPU", 1)))
    gpus = int(cluster.get("GPU", 0)) if job.uses_gpu and device != "cpu" else 0
    fitting = max(1, int(psutil.virtual_memory().available / 2**30 / job.gigabytes)) * len(ray.nodes())
    count = min(workers or gpus or min(cores, fitting), chunks)
    threads = max(1, cores // count)
    share = {"num_cpus": threads if count <= cores else 0, "num_gpus": 0.999 / -(-count // gpus) if gpus else 0}
    return count, Resources(device if gpus else "cpu", threads), share
