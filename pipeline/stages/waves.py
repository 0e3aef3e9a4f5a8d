"""An archive that is larger than the cache, taken a wave at a time so that no video is downloaded twice.

The stages go over all of the videos, one stage after another. Beforehand, each wave goes through every step that opens
a video, while the next wave is fetched. The stages then find that work in their journals.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from videoprose.common.errors import UserError
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.journal import journals_kept_open
from videoprose.pipeline.engine.stage import Stage
from videoprose.pipeline.engine.step import Policy
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.stages.captions import NewCaptions
from videoprose.pipeline.stages.features import Features
from videoprose.pipeline.stages.probing import Probing
from videoprose.pipeline.stages.raw_videos import RawVideos

WAVES_IN_CACHE = 3  # one at work, one on its way, and room to spare
FETCHING_THREADS = 4


def run_waves(stages: Sequence[Stage], executor: Executor, policy: Policy) -> None:
    if (
        len(stages) < 2
        or not isinstance(raw_videos := stages[0], RawVideos)
        or not isinstance(raw_videos.step, Probing)
    ):
        return
    probing, config = raw_videos.step, raw_videos.config
    new = {key: video for key, video in probing.pending(policy.retry_failed).items() if _is_remote(video)}
    remote = [new[key] for key in sorted(new, key=lambda key: probing.turn(key, new[key]))]
    waves = list(_waves(remote, config.video_cache.bytes / WAVES_IN_CACHE))
    if len(waves) < 2:
        return
    pool = ThreadPoolExecutor(FETCHING_THREADS)
    try:
        with journals_kept_open():
            for number, wave in enumerate(waves, 1):
                log.info("Wave %d of %d: %d videos", number, len(waves), len(wave))
                some = raw_videos.only(wave)
                some.run_steps(executor, policy)
                if not config.ray_address and number < len(waves):  # a cluster's workers fetch for themselves
                    pool.map(_fetch, waves[number])
                features = Features(stages[1].folder, some, prepares=not raw_videos.labelled)
                features.run_all(executor, policy)
                for captions in (stage for stage in stages if isinstance(stage, NewCaptions)):
                    (of_wave := NewCaptions(captions.folder, features, captions.bundle)).settle(executor)
                    of_wave.run_steps(executor, policy)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for stage in stages:
            stage.reopen()


def _is_remote(video: Video) -> bool:
    return video.source is not None and video.source.is_remote


def _waves(videos: Sequence[Video], most_bytes: float) -> Iterator[list[Video]]:
    wave: list[Video] = []
    total = 0
    for video in videos:
        size = int(text) if (text := video.stamp().partition("|")[0]).isdecimal() else 0
        if wave and total + size > most_bytes:
            yield wave
            wave, total = [], 0
        wave.append(video)
        total += size
    yield wave


def _fetch(video: Video) -> None:
    assert video.source
    assert video.file
    with suppress(UserError), video.source.lend(video.file):  # its worker will meet the error, and report it
        pass
