"""A job in the calling process."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import islice
from queue import SimpleQueue
from threading import Event, Thread
from typing import Any

from videoprose.common.devices import choose_device
from videoprose.pipeline.engine.executors.job import Job, Resources, Worker, start_worker, usable_cores
from videoprose.pipeline.engine.journal import Record

MOST_FEEDERS = 16


def map_in_process(
    job: Job, chunks: Sequence[Sequence[Any]], device: str, stopping: Event, on_ready: Callable[[], None]
) -> Iterator[tuple[int, list[Record]]]:
    resources = Resources(device, usable_cores())
    with ExitStack() as cleanup:
        if job.waiting_workers:
            shared, count = resources, min(job.waiting_workers, len(chunks))
        elif job.make_server is not None and choose_device(device).type != "cpu":
            # One worker can't keep a GPU busy. They wait on child processes, so threads are enough to drive several.
            shared = replace(resources, server=cleanup.enter_context(closing(job.make_server(resources))))
            count = min(resources.threads, len(chunks), MOST_FEEDERS)
        else:
            worker = start_worker(job, resources, cleanup)
            on_ready()
            yield from enumerate(map(worker.run, chunks))
            return
        threads = _Threads()
        if not job.is_paid:  # whose threads are left only when the user won't wait for them
            cleanup.callback(threads.join)  # after the workers have closed
        workers = [start_worker(job, shared, cleanup) for _ in range(count)]
        on_ready()
        yield from threads.map(workers, chunks, stopping)


class _Threads:
    """Unlike a ThreadPoolExecutor's, they don't keep the program from ending."""

    def __init__(self) -> None:
        self._busy: dict[int, tuple[Thread, Worker]] = {}  # by chunk
        self._finished: SimpleQueue[tuple[int, list[Record] | BaseException]] = SimpleQueue()

    def map(
        self, idle: list[Worker], chunks: Sequence[Sequence[Any]], stopping: Event
    ) -> Iterator[tuple[int, list[Record]]]:
        waiting = enumerate(chunks)
        errors: list[BaseException] = []  # raised once the others are in
        while True:
            for number, chunk in islice(waiting, 0 if errors or stopping.is_set() else len(idle)):
                thread = Thread(target=self._run, args=(worker := idle.pop(), number, chunk), daemon=True)
                thread.start()
                self._busy[number] = thread, worker
            if not self._busy:
                break
            number, outcome = self._finished.get()
            idle.append(self._busy.pop(number)[1])
            if isinstance(outcome, BaseException):
                errors.append(outcome)
            else:
                yield number, outcome
        if errors:
            raise errors[0]

    def join(self) -> None:
        for thread, _ in self._busy.values():
            thread.join()

    def _run(self, worker: Worker, number: int, chunk: Sequence[Any]) -> None:
        try:
            self._finished.put((number, worker.run(chunk)))
        except BaseException as error:
            self._finished.put((number, error))
