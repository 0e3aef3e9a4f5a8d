"""`caption --dry-run`: how much there is to do, and about how long it will take on this machine."""

import tempfile
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from videoprose.common.errors import VideoError
from videoprose.extract.decoder_process import DecoderProcess
from videoprose.extract.sampling import sample_times
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.executors.job import usable_cores
from videoprose.pipeline.engine.step import Policy
from videoprose.pipeline.families.base import Family
from videoprose.pipeline.inputs.scan import find_videos
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.rates import measured_rate
from videoprose.pipeline.settings.common import CommonSettings
from videoprose.pipeline.stages.probing import Probing

MOST_PROBED = 200  # of more videos, a sample stands for all
MOST_DOWNLOADED = 10
SECONDS_PER_SEGMENT = 13  # of video, in edited footage
# CPU-seconds with the default models, on a core that multiplies matrices at this speed.
REFERENCE_GIGAFLOPS = 100
SECONDS_PER_ROW = {"appearance": 0.04, "motion": 0.13}
SECONDS_PER_SECOND_OF_SPEECH = 0.3
STARTING_SECONDS = 20


@dataclass(frozen=True)
class Estimate:
    videos: int
    probed: int  # those that the rest is reckoned from
    unreadable: int  # of those
    hours: float
    frames: int  # that the backbones see
    segments: int
    shown_frames: int  # to a vision-language model
    cores: int
    seconds: float
    heard_hours: float | None = None  # of the videos with sound, if speech is to be written down
    endpoint: str | None = None  # that the frames would go to
    sends_speech: bool = False
    samples: int = 1  # requests for each segment
    is_measured: bool = False  # whether `pipeline doctor` has timed this model here

    def __str__(self) -> str:
        shown = f", of which the model is shown about {self.shown_frames:,} frames" if self.shown_frames else ""
        time_taken = roughly(self.seconds)
        lines = [
            f"{self.videos:,} videos, {self.hours:,.2f} hours. Features are taken from {self.frames:,} frames.",
            f"That is about {self.segments:,} segments{shown}.",
            f"It takes about {time_taken} on this machine's {self.cores} cores, less whatever is done already.",
        ]
        if self.is_measured:
            lines.append("That is at the rate that `pipeline doctor` measured for this model.")
        elif not self.endpoint:
            lines.append("That is a guess, for the smallest models on a CPU. `pipeline doctor --model …` measures one.")
        if self.heard_hours is not None:
            lines.append(f"That includes writing down the speech in {self.heard_hours:,.2f} hours of sound.")
        if self.endpoint:
            lines.append(
                f"About {self.samples * self.shown_frames:,} frames{' and the speech' * self.sends_speech} would leave "
                f"this machine for {self.endpoint}, in {self.samples * self.segments:,} requests. "
                "The server's time comes on top."
            )
        if self.probed < self.videos:
            lines.append(f"This is reckoned from {self.probed} of the videos.")
        return "\n".join(
            [*lines, *[f"{self.unreadable} of those that were opened can't be read."] * bool(self.unreadable)]
        )


def estimate(family: Family, addresses: Sequence[str]) -> Estimate:
    """It loads no model, and writes nothing that stays."""
    config, found = family.config, list(find_videos(addresses, family.config.video_cache).values())
    sample = (probing := probed_sample(found, config)).items
    videos, scale, features = probing.videos(), len(found) / len(sample), config.features
    durations = [video.duration or 0 for video in videos]
    rows = scale * sum(len(sample_times(each, features.rate, features.count)) for each in durations)
    length = sum(config.segments.lengths) / 2 or SECONDS_PER_SEGMENT
    segments = scale * sum(max(1, round(each / length)) for each in durations)
    shown = getattr(family.own, "frames_per_event", 0)
    models = rows * sum(SECONDS_PER_ROW.get(stream, 0) for stream in features.backbones)
    rate = measured_rate(family)
    models += 0 if rate else segments * family.seconds_per_segment
    heard = scale * sum(video.info.duration for video in videos if video.info and video.info.has_sound)
    models += config.hears_speech * heard * SECONDS_PER_SECOND_OF_SPEECH
    decoding = scale * _decoding_seconds(videos, features.decode_deadline) * (2 if shown else 1)
    cores = usable_cores()
    seconds = STARTING_SECONDS + (decoding + models * REFERENCE_GIGAFLOPS / _gigaflops()) / min(cores, max(1, segments))
    seconds += segments * (rate or 0)
    counts = len(found), len(sample), len(sample) - len(videos)
    totals = round(rows), round(segments), round(segments * shown)
    sends_speech = config.speech.in_prompt or (config.hears_speech and config.paragraphs.drafted is not False)
    sent = heard / 3600 if config.hears_speech else None, getattr(family.own, "endpoint", None), sends_speech
    samples = (getattr(family.own, "samples", None) or 1) + len(config.questions)
    return Estimate(*counts, scale * sum(durations) / 3600, *totals, cores, seconds, *sent, samples, rate is not None)


def probed_sample(found: Sequence[Video], config: CommonSettings) -> Probing:
    most = MOST_DOWNLOADED if any(video.source and video.source.is_remote for video in found) else MOST_PROBED
    sample = {each.id: each for each in found[:: -(-len(found) // most)]}
    with tempfile.TemporaryDirectory() as folder, Executor(config) as executor:
        (probing := Probing(Path(folder, "probes"), sample, config.features.decode_deadline)).run(executor, Policy())
    return probing


def roughly(seconds: float) -> str:
    return f"{seconds / 3600:,.1f} hours" if seconds > 5400 else f"{max(1, seconds / 60):.0f} min"


def _decoding_seconds(videos: Sequence[Video], deadline: float) -> float:
    """For one pass over them all, at the pace of the start of the one with the most pixels."""
    pixels = {each.id: each.info.width * each.info.height * each.info.frames for each in videos if each.info}
    for video in sorted(videos, key=lambda video: pixels[video.id])[-1:]:
        with suppress(VideoError), closing(DecoderProcess(deadline)) as decoder, video.opened() as (path, info):
            span = min(info.duration, 10)
            list(decoder.frames(path, info, [0], 64))
            started = time.monotonic()
            list(decoder.frames(path, info, np.linspace(0, span, 10).tolist(), 64))
            return (time.monotonic() - started) * info.duration / span * sum(pixels.values()) / pixels[video.id]
    return 0


def _gigaflops() -> float:
    """Of one core: the clock counts every thread's time."""
    matrix, started = np.ones((1000, 1000), np.float32), time.process_time()
    for _ in range(10):
        matrix @ matrix
    return 20 / (time.process_time() - started)
