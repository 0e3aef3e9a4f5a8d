"""What the engine itself costs: an operation that does nothing, run and then found finished, up to a million items.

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
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.engine.op import Op
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.ops.processing import one_by_one
from videoprose.pipeline.settings.tree import Config


def describe(_worker: object, video: Video) -> Record:
    return {"sentences": [f"Nothing happens in {video.id}."]}


def measure(count: int) -> str:
    def peak() -> float:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    before, seconds = peak(), []
    videos = [Video(str(number), digest(number) * 2) for number in range(count)]
    with tempfile.TemporaryDirectory() as folder:
        op: Op[Video] = Op(
            label="trivial",
            journal=Path(folder, "journal"),
            key=lambda video: video.fingerprint,
            name=lambda video: video.id,
            process=one_by_one(describe),
        )
        for _ in range(2):
            started = time.process_time()
            Run(Executor(Config())).map(op, videos)
            seconds.append(time.process_time() - started)
    return f"{count:,} videos: {seconds[0]:.1f} CPU-seconds, {seconds[1]:.1f} again when done; {peak() - before:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[10_000, 100_000, 1_000_000])
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        print(*pool.map(measure, parser.parse_args().counts), sep="\n")


if __name__ == "__main__":
    main()
