"""Workers in the calling process."""

from collections.abc import Iterator, Sequence
from itertools import islice
from queue import SimpleQueue
from threading import Event, Thread
from typing import Any

from videoprose.common.devices import choose_device
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.op import Needs, Process
from videoprose.pipeline.engine.worker import Device, ModelCache, Worker, usable_cores

MOST_FEEDERS = 16


class LocalPool:
    """One worker on the calling thread, or several on threads where they mostly wait: on a network, or on a GPU."""

    def __init__(self) -> None:
        self._shared_models = ModelCache()
        self._workers: list[Worker] = []
        self._has_models = False

    def map(
        self, process: Process, needs: Needs, chunks: Sequence[Sequence[Any]], device: str, stopping: Event
    ) -> Iterator[tuple[int, list[Record]]]:
        self._has_models |= needs.model is not None
        feeds_a_gpu = needs.gpu == "shared" and choose_device(device).type != "cpu"
        # One worker can't keep a GPU busy. They wait on their decoders' processes, so threads are enough.
        threads = min(usable_cores(), MOST_FEEDERS) if feeds_a_gpu else needs.io_threads
        workers = self._take(min(threads or 1, len(chunks)), Device(device, usable_cores()))
        running = _Threads(process)
        try:
            if threads:
                yield from running.map(workers, chunks, stopping)
            else:
                for number, chunk in enumerate(chunks):
                    yield number, process(workers[0], chunk)
        except BaseException:
            self._close_workers()  # which ends the decoders that their threads are waiting on
            if not needs.is_paid:  # whose threads are still running only if the user won't wait for them
                running.join()
            raise

    def loading_seconds(self) -> float:
        """Return the time spent loading models. Workers load theirs at the same time, so only the slowest counts."""
        own = max((worker.own.loading_seconds for worker in self._workers), default=0)
        return self._shared_models.loading_seconds + own

    def close(self) -> bool:
        """Unload everything. Returns whether there were models."""
        self._close_workers()
        self._shared_models.clear()
        had_models, self._has_models = self._has_models, False
        return had_models

    def _take(self, count: int, device: Device) -> list[Worker]:
        while len(self._workers) < count:
            self._workers.append(Worker(device, self._shared_models))
        for worker in self._workers:
            worker.device = device
        return self._workers[:count]

    def _close_workers(self) -> None:
        while self._workers:
            self._workers.pop().own.clear()


class _Threads:
    """Runs each chunk on a daemon thread. Unlike a ThreadPoolExecutor's, those don't keep the program from ending."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._busy: dict[int, tuple[Thread, Worker]] = {}  # by the chunk's number
        self._finished: SimpleQueue[tuple[int, list[Record] | BaseException]] = SimpleQueue()

    def map(
        self, idle: list[Worker], chunks: Sequence[Sequence[Any]], stopping: Event
    ) -> Iterator[tuple[int, list[Record]]]:
        waiting = enumerate(chunks)
        errors: list[BaseException] = []  # raised once the other threads have finished
        while True:
            if not (errors or stopping.is_set()):
                for number, chunk in islice(waiting, len(idle)):
                    self._start(idle.pop(), number, chunk)
            if not self._busy:
                break
            number, outcome = self._finished.get()
            _, worker = self._busy.pop(number)
            idle.append(worker)
            if isinstance(outcome, BaseException):
                errors.append(outcome)
            else:
                yield number, outcome
        if errors:
            raise errors[0]

    def join(self) -> None:
        for thread, _ in self._busy.values():
            thread.join()

    def _start(self, worker: Worker, number: int, chunk: Sequence[Any]) -> None:
        thread = Thread(target=self._run, args=(worker, number, chunk), daemon=True)
        thread.start()
        self._busy[number] = thread, worker

    def _run(self, worker: Worker, number: int, chunk: Sequence[Any]) -> None:
        try:
            self._finished.put((number, self._process(worker, chunk)))
        except BaseException as error:
            self._finished.put((number, error))
