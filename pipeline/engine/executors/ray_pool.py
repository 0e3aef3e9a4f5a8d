"""Workers as Ray actors. One that dies, alone or with its node, is replaced, and its chunk is run again."""

import logging
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from threading import Event
from typing import Any

import ray
from ray.exceptions import RayTaskError

from videoprose.common.errors import UserError
from videoprose.pipeline.engine.executors.placement import Placement
from videoprose.pipeline.engine.executors.ray_actors import DEATHS, GpuServer, RayWorker
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.op import Needs, Process
from videoprose.pipeline.engine.worker import Device

log = logging.getLogger(__name__)

ATTEMPTS = 3
CALLS_PER_SERVER = 64
PATIENCE_SECONDS = 60


def has_gpus() -> bool:
    return bool(ray.cluster_resources().get("GPU"))


def live_nodes() -> list[dict[str, float]]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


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
        """Start an actor in place of one that died. Returns False if that has been done already."""
        if actor not in self.ready:
            return False
        log.warning("A Ray worker died. Starting another.")
        self.ready.remove(actor)
        ray.kill(actor)
        self._start()
        return True

    def recheck(self, spared: Collection[Any]) -> None:
        """Have the idle ones answer again. They may have been on a lost node, and the next chunk would be blamed."""
        self.starting |= {actor.ready.remote(): actor for actor in self.ready if actor not in spared}
        self.ready = [actor for actor in self.ready if actor in spared]

    def kill(self) -> None:
        for actor in [*self.ready, *self.starting.values()]:
            ray.kill(actor)

    def _start(self) -> None:
        actor = self._make()
        self.starting[actor.ready.remote()] = actor


class RayPool:
    def __init__(self, placement: Placement, device: str) -> None:
        self.placement = placement
        server: Any = ray.remote(GpuServer).options(num_cpus=0, num_gpus=1, max_concurrency=CALLS_PER_SERVER)
        worker: Any = ray.remote(RayWorker).options(
            num_cpus=placement.threads, num_gpus=placement.worker_gpus, memory=placement.worker_bytes or None
        )
        workers_device = Device(device if placement.worker_gpus else "cpu", placement.threads)
        self.servers = _Actors(partial(server.remote, Device("cuda", 1)), placement.gpu_servers)
        self.workers = _Actors(partial(worker.remote, workers_device), placement.workers)
        self._busy: dict[Any, tuple[Any, Any, int]] = {}  # by call: the worker, its server and the chunk's number

    def kill(self) -> None:
        if ray.is_initialized():  # a program that started Ray itself may have stopped it
            self.workers.kill()
            self.servers.kill()

    def map(
        self, process: Process, needs: Needs, chunks: Sequence[Sequence[Any]], stopping: Event
    ) -> Iterator[tuple[int, list[Record]]]:
        for actors in (self.workers, self.servers):
            actors.recheck(spared=())  # any may have died since the last operation
        # In a list, so that Ray passes the reference, and each worker fetches it once.
        reference = [ray.put(process)]
        most_busy = needs.io_threads if needs.is_paid and needs.io_threads else self.placement.workers
        waiting = deque(range(len(chunks)))
        deaths: Counter[int] = Counter()
        errors: list[BaseException] = []
        while (waiting and not stopping.is_set()) or self._busy:
            if not stopping.is_set():
                self._hand_out(reference, waiting, chunks, most_busy)
            call = self._next_finished()
            if call is None:
                continue
            worker, server, number = self._busy.pop(call)
            try:
                records = ray.get(call)
            except RayTaskError as error:
                errors.append(error.cause if isinstance(error.cause, UserError) else error)
                if not needs.is_paid:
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
                actors_of_a_kind.recheck(spared={actor for *actors, _ in self._busy.values() for actor in actors})
            if deaths[number] < ATTEMPTS:
                waiting.appendleft(number)
            else:
                reason = f"killed its worker {ATTEMPTS} times, perhaps for lack of memory; try fewer workers"
                yield number, [{"failure": reason} for _ in chunks[number]]
        if errors:
            raise errors[0]

    def _hand_out(
        self, process: list[Any], waiting: deque[int], chunks: Sequence[Sequence[Any]], most_busy: int
    ) -> None:
        if self.placement.gpu_servers and not self.servers.ready:
            return
        occupied = {worker for worker, _, _ in self._busy.values()}
        loads = Counter(server for _, server, _ in self._busy.values())
        for worker in self.workers.ready:
            if waiting and worker not in occupied and len(self._busy) < most_busy:
                server, number = min(self.servers.ready, key=loads.__getitem__, default=None), waiting.popleft()
                loads[server] += 1
                self._busy[worker.run.remote(process, chunks[number], server)] = worker, server, number

    def _next_finished(self) -> Any | None:
        """Wait for the next event. Returns the call of a finished chunk, or None if it was something else."""
        calls = [*self.servers.starting, *self.workers.starting, *self._busy]
        finished, _ = ray.wait(calls, timeout=PATIENCE_SECONDS)
        if not finished and not self._busy:
            log.warning("Waiting for Ray to find free CPUs, GPUs or memory. `ray status` shows what is asked for.")
        for call in finished:
            if call in self._busy:
                return call
            (self.servers if call in self.servers.starting else self.workers).admit(call)
        return None
