"""What the engine itself costs: a step whose worker does nothing, run and then found finished, up to a million items.

Each size runs in a process of its own, so that its peak memory is its own.
"""

import argparse
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from videoprose.common.files import digest
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.executors.job import ItemWorker, Job, Resources
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.step import Policy, Step
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.settings.tree import Config


class Idle(ItemWorker):
    def __init__(self, _: Resources) -> None:
        pass

    def process(self, item: Video) -> Record:
        return {"sentences": [f"Nothing happens in {item.id}."]}


class Trivial(Step[Video]):
    def key(self, item: Video) -> str:
        return item.fingerprint

    def plan(self, pending: dict[str, Video]) -> tuple[Job, dict[str, Video]]:
        return Job("trivial", Idle, most_in_process=len(pending)), pending


def measure(count: int) -> str:
    def peak() -> float:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    before, seconds = peak(), []
    videos = {str(number): Video(str(number), digest(number) * 2) for number in range(count)}
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(2):
            started = time.process_time()
            Trivial(Path(folder, "journal"), videos).run(Executor(Config()), Policy())
            seconds.append(time.process_time() - started)
    return f"{count:,} videos: {seconds[0]:.1f} CPU-seconds, {seconds[1]:.1f} again when done; {peak() - before:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[10_000, 100_000, 1_000_000])
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        print(*pool.map(measure, parser.parse_args().counts), sep="\n")


if __name__ == "__main__":
    main()
