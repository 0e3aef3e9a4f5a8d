"""A job in the calling process."""

from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import islice
from typing import Any

from videoprose.common.devices import choose_device
from videoprose.pipeline.engine.executors.job import Job, Resources, Worker, start_worker, usable_cores
from videoprose.pipeline.engine.journal import Record

MOST_FEEDERS = 16


def map_in_process(job: Job, chunks: Sequence[Sequence[Any]], device: str) -> Iterator[tuple[int, list[Record]]]:
    resources = Resources(device, usable_cores())
    with ExitStack() as cleanup:
        if job.waiting_workers:
            shared, count = resources, min(job.waiting_workers, len(chunks))
        elif job.make_server is not None and choose_device(device).type != "cpu":
            # One worker can't keep a GPU busy. They wait on child processes, so threads are enough to drive several.
            shared = replace(resources, server=cleanup.enter_context(closing(job.make_server(resources))))
            count = min(resources.threads, len(chunks), MOST_FEEDERS)
        else:
            yield from enumerate(map(start_worker(job, resources, cleanup).run, chunks))
            return
        pool = cleanup.enter_context(ThreadPoolExecutor(count))  # left after the workers have closed
        yield from _on_threads(pool, [start_worker(job, shared, cleanup) for _ in range(count)], chunks)


def _on_threads(
    pool: ThreadPoolExecutor, workers: list[Worker], chunks: Sequence[Sequence[Any]]
) -> Iterator[tuple[int, list[Record]]]:
    waiting = enumerate(chunks)
    busy: dict[Future[list[Record]], tuple[int, Worker]] = {}
    errors: list[BaseException] = []
    while True:
        for number, chunk in islice(waiting, 0 if errors else len(workers)):
            worker = workers.pop()
            busy[pool.submit(worker.run, chunk)] = number, worker
        if not busy:
            break
        for finished in wait(busy, return_when=FIRST_COMPLETED).done:
            number, worker = busy.pop(finished)
            workers.append(worker)
            if error := finished.exception():
                errors.append(error)  # raised once the others are in: their work may have been paid for
            else:
                yield number, finished.result()
    if errors:
        raise errors[0]
