"""A bucket that is larger than the cache, taken a batch at a time so that no video is downloaded twice.

A flow goes over all of the videos, one operation after another. Beforehand, each batch goes through every operation
that opens a video, while the next batch is downloaded. The flow then finds that work in the journals.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from videoprose.common.errors import UserError
from videoprose.common.wording import plural
from videoprose.pipeline.engine.computing import shuffled_position
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.ops.probing import probing_op
from videoprose.pipeline.settings.common import CommonSettings

BATCHES_IN_CACHE = 3  # one at work, one on its way, and room to spare
DOWNLOADING_THREADS = 4


def process_in_batches(
    run: Run,
    config: CommonSettings,
    probes: Path,
    videos: Sequence[Video],
    process: Callable[[Run, list[Video]], object],
) -> None:
    """Call `process` on each batch of the remote videos that `probes` lacks, unless they all fit in one."""
    if run.force_id:  # which would do their work again
        return
    op = probing_op(probes, videos, config.features.decode_deadline)
    new = run.pending(op, (video for video in videos if video.source and video.source.is_remote))
    new.sort(key=lambda video: shuffled_position(op, op.key(video), video))
    batches = list(_batches(new, config.video_cache.bytes / BATCHES_IN_CACHE))
    if len(batches) < 2:
        return
    pool = ThreadPoolExecutor(DOWNLOADING_THREADS)
    try:
        for number, batch in enumerate(batches, 1):
            log.info("Batch %d of %d: %s", number, len(batches), plural(len(batch), "video"))
            partial_run = run.untracked()
            partial_run.map(op, batch)  # which downloads any that aren't here yet
            if not config.ray_address and number < len(batches):  # a cluster's workers download for themselves
                pool.map(_download, batches[number])
            process(partial_run, batch)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _batches(videos: Sequence[Video], most_bytes: float) -> Iterator[list[Video]]:
    batch: list[Video] = []
    total = 0
    for video in videos:
        size_text = video.file_signature().partition("|")[0]
        size = int(size_text) if size_text.isdecimal() else 0
        if batch and total + size > most_bytes:
            yield batch
            batch, total = [], 0
        batch.append(video)
        total += size
    yield batch


def _download(video: Video) -> None:
    assert video.source
    assert video.file
    with suppress(UserError), video.source.local_path(video.file):  # its worker will meet the error, and report it
        pass
