"""Where per-video work runs. Steps say what to do; they never know which of these does it."""

from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing
from typing import Any, Self

from videoprose.pipeline.executors.job import Job, Resources, usable_cores
from videoprose.pipeline.journal import Record
from videoprose.pipeline.settings import Config


class Executor:
    """Starts Ray the first time that it pays, and stops it on leaving the `with` block."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._ray = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def release(self) -> None:
        """Stop Ray, if it was started here. A later job starts it again."""
        self._ray.close()

    def map(self, job: Job, chunks: Sequence[Sequence[Any]]) -> Generator[tuple[int, list[Record]], None, None]:
        """Each chunk's number and records, in the order in which they finish."""
        choice = self._config.executor
        if choice == "ray" or (choice == "auto" and sum(map(len, chunks)) > job.handful):
            from videoprose.pipeline.executors.ray_start import local_ray

            self._ray.enter_context(local_ray())
            from videoprose.pipeline.executors.ray_pool import map_on_ray

            yield from map_on_ray(job, chunks, self._config.workers, self._config.device)
        else:
            with closing(job.make_worker(Resources(self._config.device, usable_cores()))) as worker:
                yield from enumerate(map(worker.run, chunks))
