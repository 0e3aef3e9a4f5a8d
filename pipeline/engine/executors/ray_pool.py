"""A job on a pool of Ray actors. One that dies, alone or with its node, is replaced, and its chunk is run again."""

import logging
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from threading import Event
from typing import Any

import ray
from ray.exceptions import RayTaskError

from videoprose.common.errors import UserError
from videoprose.pipeline.engine.executors.job import Job, Resources
from videoprose.pipeline.engine.executors.placement import Placement, place
from videoprose.pipeline.engine.executors.ray_actors import DEATHS, ServerHost, WorkerHost
from videoprose.pipeline.engine.journal import Record

log = logging.getLogger(__name__)

ATTEMPTS = 3
CALLS_PER_SERVER = 64
PATIENCE_SECONDS = 60


def has_gpus() -> bool:
    return bool(ray.cluster_resources().get("GPU"))


def map_on_ray(
    job: Job, chunks: Sequence[Sequence[Any]], workers: int | None, device: str, stopping: Event
) -> Iterator[tuple[int, list[Record]]]:
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    pool = _Pool(job, place(job, nodes, len(chunks), workers, device), device)
    try:
        yield from pool.map(chunks, stopping)
    finally:
        pool.workers.kill()
        pool.servers.kill()


class _Actors:
    """Actors of one kind. One is given work only once it has started, which it may never do if its node is gone."""

    def __init__(self, make: Callable[[], Any], count: int) -> None:
        self._make = make
        self.ready: list[Any] = []
        self.starting: dict[Any, Any] = {}
        self._failed_starts, self._most_failed_starts = 0, ATTEMPTS * count
        for _ in range(count):
            self._start()

    def admit(self, call: Any) -> None:
        actor = self.starting.pop(call)
        try:
            ray.get(call)
        except DEATHS as error:
            self._failed_starts += 1
            if self._failed_starts >= self._most_failed_starts:
                raise UserError(f"Ray's workers die as they start:\n{error}\nTry --executor local.") from error
            self._start()
        else:
            self._failed_starts = 0
            self.ready.append(actor)

    def replace(self, actor: Any) -> bool:
        """False if that has been done already."""
        if actor not in self.ready:
            return False
        log.warning("A Ray worker died. Another takes its place.")
        self.ready.remove(actor)
        ray.kill(actor)
        self._start()
        return True

    def doubt(self, spared: Collection[Any]) -> None:
        """Have the idle ones answer again. They may have been on a lost node, and the next chunk would be blamed."""
        self.starting |= {actor.ready.remote(): actor for actor in self.ready if actor not in spared}
        self.ready = [actor for actor in self.ready if actor in spared]

    def kill(self) -> None:
        for actor in [*self.ready, *self.starting.values()]:
            ray.kill(actor)

    def _start(self) -> None:
        actor = self._make()
        self.starting[actor.ready.remote()] = actor


class _Pool:
    def __init__(self, job: Job, placement: Placement, device: str) -> None:
        server: Any = ray.remote(ServerHost).options(num_cpus=0, num_gpus=1, max_concurrency=CALLS_PER_SERVER)
        host: Any = ray.remote(WorkerHost).options(
            num_cpus=placement.threads, num_gpus=placement.worker_gpus, memory=placement.worker_bytes or None
        )
        share = Resources(device if placement.worker_gpus else "cpu", placement.threads)
        self.servers = _Actors(partial(server.remote, job, Resources("cuda", 1)), placement.gpu_servers)
        self.workers = _Actors(partial(host.remote, job, share), placement.workers)
        self._needs_server, self._is_paid = placement.gpu_servers > 0, job.is_paid
        self._busy: dict[Any, tuple[Any, Any, int]] = {}  # by call: the worker, its server and the chunk's number

    def map(self, chunks: Sequence[Sequence[Any]], stopping: Event) -> Iterator[tuple[int, list[Record]]]:
        waiting = deque(range(len(chunks)))
        deaths: Counter[int] = Counter()
        errors: list[BaseException] = []
        while (waiting and not stopping.is_set()) or self._busy:
            if not stopping.is_set():
                self._hand_out(waiting, chunks)
            if (call := self._next_finished()) is None:
                continue
            worker, server, number = self._busy.pop(call)
            try:
                records = ray.get(call)
            except RayTaskError as error:
                errors.append(error.cause if isinstance(error.cause, UserError) else error)
                if not self._is_paid:
                    break
                stopping.set()
                continue
            except DEATHS:
                deaths[number] += self.workers.replace(worker)
            else:
                if records is not None:
                    yield number, records
                    continue
                deaths[number] += self.servers.replace(server)
            for actors_of_a_kind in (self.workers, self.servers):
                actors_of_a_kind.doubt(spared={actor for *actors, _ in self._busy.values() for actor in actors})
            if deaths[number] < ATTEMPTS:
                waiting.appendleft(number)
            else:
                reason = f"killed its worker {ATTEMPTS} times, perhaps for lack of memory; try fewer workers"
                yield number, [{"failure": reason} for _ in chunks[number]]
        if errors:
            raise errors[0]

    def _hand_out(self, waiting: deque[int], chunks: Sequence[Sequence[Any]]) -> None:
        if self._needs_server and not self.servers.ready:
            return
        occupied = {worker for worker, _, _ in self._busy.values()}
        loads = Counter(server for _, server, _ in self._busy.values())
        for worker in self.workers.ready:
            if waiting and worker not in occupied:
                server, number = min(self.servers.ready, key=loads.__getitem__, default=None), waiting.popleft()
                loads[server] += 1
                self._busy[worker.run.remote(chunks[number], server)] = worker, server, number

    def _next_finished(self) -> Any | None:
        """A finished chunk's call, or None if what happened next was something else."""
        calls = [*self.servers.starting, *self.workers.starting, *self._busy]
        finished, _ = ray.wait(calls, timeout=PATIENCE_SECONDS)
        if not finished and not self._busy:
            log.warning("Waiting for Ray to find free CPUs, GPUs or memory. `ray status` shows what is asked for.")
        for call in finished:
            if call in self._busy:
                return call
            (self.servers if call in self.servers.starting else self.workers).admit(call)
        return None
