"""The time estimator of `--dry-run` and `--sample`: a workload, multiplied by this machine's rates.

The rates are those that `doctor` or a sample has measured here, with the same settings. Otherwise they are a guess.
"""

import math
import platform
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from platformdirs import user_cache_path

from videoprose.common.errors import UserError, VideoError
from videoprose.common.files import digest
from videoprose.common.wording import plural
from videoprose.extract.decoder_process import DecoderProcess
from videoprose.extract.sampling import sample_times
from videoprose.models.pretrained.sizes import COSTS
from videoprose.models.settings import SIZES
from videoprose.pipeline.backends.served import ServedBackend
from videoprose.pipeline.engine.executors import Executor
from videoprose.pipeline.engine.journal import Journal
from videoprose.pipeline.engine.run import Run, Timing
from videoprose.pipeline.engine.worker import usable_cores
from videoprose.pipeline.families import load_family
from videoprose.pipeline.families.base import Family
from videoprose.pipeline.flows import caption_flow
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.ops import objects
from videoprose.pipeline.ops.paragraphs import wants_drafts
from videoprose.pipeline.ops.probing import probe, probed_videos
from videoprose.pipeline.outputs.caption_folder import WORK_FOLDER
from videoprose.pipeline.settings.common import CommonSettings
from videoprose.pipeline.stages.layout import caption_stages
from videoprose.pipeline.stages.raw_videos import list_videos

MOST_PROBED = 200  # of more videos, a sample stands for all
MOST_DOWNLOADED = 10
USUAL_SEGMENT_SECONDS = 13  # in edited footage
STARTING_SECONDS = 20

# The guess: CPU-seconds with the default models, on a core that multiplies matrices at this speed.
REFERENCE_GIGAFLOPS = 100
GUESS_PER_FRAME = {"appearance": 0.04, "motion": 0.13}
GUESS_PER_DETECTED_FRAME = 0.2
GUESS_PER_SECOND_OF_SPEECH = 0.3
GUESS_PER_SEGMENT = {"vlm": 4.0, "served": 0.1}
GUESS_PER_SEGMENT_OTHERWISE = 0.4


@dataclass(frozen=True)
class Workload:
    """How much video there is, reckoned from a sample that was probed."""

    count: int
    sample: Sequence[Video]  # the readable ones among those that were probed
    failures: dict[str, str]  # the others

    @classmethod
    def of(cls, videos: Sequence[Video], config: CommonSettings) -> "Workload":
        most = MOST_DOWNLOADED if any(video.source and video.source.is_remote for video in videos) else MOST_PROBED
        sample = videos[:: max(1, math.ceil(len(videos) / most))]
        with tempfile.TemporaryDirectory() as folder, Executor(config) as executor:
            results = probe(Run(executor), Path(folder, "probes"), sample, config.features.decode_deadline)
        return cls(len(videos), probed_videos(results), results.failures)

    @property
    def probed(self) -> int:
        return len(self.sample) + len(self.failures)

    def total(self, of_each: Iterable[float]) -> float:
        """Scale a quantity of each sampled video up to all of the videos."""
        return sum(of_each) * self.count / max(1, self.probed)

    @property
    def seconds(self) -> float:
        return self.total(video.duration or 0 for video in self.sample)

    @property
    def seconds_with_sound(self) -> float:
        return self.total(video.info.duration for video in self.sample if video.info and video.info.has_sound)

    def frames(self, config: CommonSettings) -> float:
        """Return how many frames the backbones will be shown."""
        rate, count = config.features.rate, config.features.count
        return self.total(len(sample_times(video.duration or 0, rate, count)) for video in self.sample)

    def segments(self, config: CommonSettings) -> float:
        length = sum(config.segments.lengths) / 2 or USUAL_SEGMENT_SECONDS
        return self.total(max(1, round((video.duration or 0) / length)) for video in self.sample)


class Rates(NamedTuple):
    """Seconds of work, with all the cores or a GPU. None where it hasn't been measured."""

    per_second_of_video: float | None = None
    per_segment: float | None = None


def estimate_seconds(family: Family, workload: Workload, rates: Rates, segments: float | None = None) -> float:
    """Return how long these videos would take. Give `segments` where their number is known better than by a guess."""
    segments = workload.segments(family.config) if segments is None else segments
    if rates.per_second_of_video is None or rates.per_segment is None:
        guess = _guess(family, workload, _cores_for(segments))
        rates = Rates(*(guessed if rate is None else rate for rate, guessed in zip(rates, guess, strict=True)))
    return workload.seconds * (rates.per_second_of_video or 0) + segments * (rates.per_segment or 0)


def record_rates(family: Family, timings: Iterable[Timing], seconds_of_video: float | None, segments: int) -> None:
    """Keep what a run measured, in the user's cache folder. Without `seconds_of_video`, only the rate per segment."""
    journal, (video_key, segment_key) = _rates_journal(), _rate_keys(family)
    measured: dict[str, dict[str, float]] = {video_key: {}, segment_key: {}}
    for label, unit, seconds in timings:
        key, amount = (segment_key, segments) if unit in ("segment", "answer") else (video_key, seconds_of_video)
        if amount:
            measured[key][label] = measured[key].get(label, 0) + seconds / amount
    with suppress(UserError):  # a home that can't be written leaves the estimates as they were
        # An operation that had nothing to do keeps the rate that it last had.
        journal.add({key: journal.records.get(key, {}) | rates for key, rates in measured.items() if rates})


def measured_rates(family: Family) -> Rates:
    records = _rates_journal().records
    return Rates(*(sum(records[key].values()) if key in records else None for key in _rate_keys(family)))


def roughly(seconds: float) -> str:
    return f"{seconds / 3600:,.1f} hours" if seconds > 5400 else f"{max(1, seconds / 60):.0f} min"


@dataclass(frozen=True)
class CaptionEstimate:
    """What `caption --dry-run` prints."""

    family: Family
    workload: Workload  # of the videos that aren't done
    already_done: int
    rates: Rates
    seconds: float

    def __str__(self) -> str:
        already_done = f"{plural(self.already_done, 'video is', 'videos are')} captioned already."
        if not self.workload.count:
            return f"{already_done} There is nothing to do."
        lines = [f"{already_done} The rest:"] if self.already_done else []
        return "\n".join([*lines, *self._work(), *self._time(), *self._requests(), *self._basis()])

    @property
    def _segments(self) -> int:
        return round(self.workload.segments(self.family.config))

    @property
    def _frames_shown(self) -> int:
        backend = self.family.backend
        return self._segments * backend.segmentation.frames_per_event if backend else 0

    def _work(self) -> Iterator[str]:
        workload = self.workload
        videos, frames = plural(workload.count, "video"), plural(round(workload.frames(self.family.config)), "frame")
        yield f"{videos}, {workload.seconds / 3600:,.2f} hours. Features are taken from {frames}."
        shown = f", of which the model is shown about {plural(self._frames_shown, 'frame')}"
        yield f"That is about {plural(self._segments, 'segment')}{shown if self._frames_shown else ''}."

    def _time(self) -> Iterator[str]:
        """Yield the time, where it comes from, and what it does and doesn't include."""
        config, backend = self.family.config, self.family.backend
        is_measured, is_served = self.rates.per_segment is not None, isinstance(backend, ServedBackend)
        yield f"It takes about {roughly(self.seconds)} on this machine's {plural(usable_cores(), 'core')}."
        if is_measured:
            yield "That is at the rate that `pipeline doctor` or --sample measured for this model."
        elif is_served:
            yield "That is a guess, without the server's own time. --sample N measures both."
        else:
            yield "That is a guess, for the default models on a CPU. --sample N measures the real rate."
        if config.hears_speech:
            hours = self.workload.seconds_with_sound / 3600
            yield f"It includes transcribing the speech in {hours:,.2f} hours of sound."
        if objects.is_asked_for(config, backend):
            yield f"It includes running the object detector on about {objects.FRAMES} frames of each segment."
        if backend and config.objects.detect is not False:
            # The detector sees a frame for each second of motion. Only decoding can tell which cameras are still.
            most = self.workload.seconds * GUESS_PER_DETECTED_FRAME * _slowness(_cores_for(self._segments))
            yield f"Tracking objects in videos from a still camera can add about {roughly(most)} more, on a CPU."
        asks_more = not is_served and (config.questions or _further_requests(self.family))
        if not is_measured and (asks_more or config.screen_text.read):
            yield "It doesn't include the time for --ask, --fields, --describe detailed or --read-text."

    def _requests(self) -> Iterator[str]:
        config, backend = self.family.config, self.family.backend
        if not isinstance(backend, ServedBackend):
            return
        per_segment = backend.requests_per_caption + len(config.questions) + _further_requests(self.family)
        sends_speech = config.speech.in_prompt or (config.hears_speech and config.paragraphs.drafted is not False)
        what = plural(per_segment * self._frames_shown, "frame") + (" and the speech" if sends_speech else "")
        requests = plural(per_segment * self._segments, "request")
        yield f"About {what} would be sent to {backend.settings.endpoint}, in {requests}."
        extras = "a test request and any retries"
        if wants_drafts(config, backend):
            extras = f"one request for the paragraph of each video with several sentences, {extras}"
        yield f"On top of those come {extras}."

    def _basis(self) -> Iterator[str]:
        workload = self.workload
        if workload.probed < workload.count:
            yield f"This is estimated from {workload.probed} of the videos."
        if workload.failures:
            yield f"Of the videos that were opened, {len(workload.failures)} can't be read."


def estimate_captioning(config: CommonSettings, bundle: Path | None, addresses: Sequence[str]) -> CaptionEstimate:
    """Estimate a `caption` command. It loads no model, and writes nothing to its folder."""
    family, listed = load_family(config, bundle), list_videos(config, addresses)
    cached = Run(None, caption_stages(config.out / WORK_FOLDER))
    captioned = caption_flow(cached, family, listed)
    finished = {caption.id for caption in captioned.captions} - cached.unfinished
    done = {video.address for video in captioned.videos if video.id in finished}
    workload, rates = (
        Workload.of([video for video in listed if video.address not in done], config),
        measured_rates(family),
    )
    seconds = STARTING_SECONDS + estimate_seconds(family, workload, rates)
    return CaptionEstimate(family, workload, len(done), rates, seconds)


def _further_requests(family: Family) -> int:
    """Count what --describe and --fields ask of the model for each segment."""
    config = family.config
    if family.backend is None or family.backend.is_small:
        return 0
    return int(config.describe == "detailed") + int(bool(config.fields))


def _rates_journal() -> Journal:
    return Journal(user_cache_path("videoprose") / "rates.jsonl")


def _rate_keys(family: Family) -> tuple[str, str]:
    """Return the keys of the rates per second and per segment. They name the machine, as homes may be shared."""
    config = family.config
    machine = [platform.node(), usable_cores(), config.device]
    recipes = [recipe.key for recipe in config.features.recipes()]
    of_videos = [recipes, config.hears_speech, config.segments.are_given]
    of_segments = [family.caption_key(), family.segment_key(), len(config.questions), config.screen_text.read]
    if _further_requests(family):
        of_segments.append(_further_requests(family))
    if objects.is_asked_for(config, family.backend):
        of_segments.append(objects.detector_key(config))
    return digest([machine, of_videos]), digest([machine, of_segments])


def _guess(family: Family, workload: Workload, cores: float) -> Rates:
    config = family.config
    slowness = _slowness(cores)
    models = workload.frames(config) * sum(GUESS_PER_FRAME.get(stream, 0) for stream in config.features.backbones)
    if config.hears_speech:
        models += workload.seconds_with_sound * GUESS_PER_SECOND_OF_SPEECH
    passes = 2 if family.backend else 1  # the frames that it is shown are decoded apart
    decoding = passes * workload.total([_decoding_seconds(workload.sample, config.features.decode_deadline)])
    per_second = (models * slowness + decoding / cores) / (workload.seconds or 1)
    per_segment = GUESS_PER_SEGMENT.get(config.model, GUESS_PER_SEGMENT_OTHERWISE)
    for size in ("medium", "large"):
        if config.model == "vlm" and family.settings.model == SIZES[size]:
            per_segment = COSTS[size].gigaflop / REFERENCE_GIGAFLOPS
    if objects.is_asked_for(config, family.backend):
        per_segment += objects.FRAMES * GUESS_PER_DETECTED_FRAME
    return Rates(per_second, slowness * per_segment)


def _cores_for(segments: float) -> float:
    return min(usable_cores(), max(1, segments))


def _slowness(cores: float) -> float:
    """Return how many seconds one CPU-second of the guess takes on this machine."""
    return REFERENCE_GIGAFLOPS / _gigaflops() / cores


def _decoding_seconds(videos: Sequence[Video], deadline: float) -> float:
    """Return the time of one pass over them all, at the pace of the start of the one with the most pixels."""
    pixels = {video: video.info.width * video.info.height * video.info.frames for video in videos if video.info}
    if not pixels:
        return 0
    largest = max(pixels, key=pixels.__getitem__)
    with suppress(VideoError), closing(DecoderProcess(deadline)) as decoder, largest.opened() as (path, info):
        span = min(info.duration, 10)
        list(decoder.frames(path, info, [0], 64))  # which starts the decoder
        started = time.monotonic()
        list(decoder.frames(path, info, np.linspace(0, span, 10).tolist(), 64))
        return (time.monotonic() - started) * info.duration / span * sum(pixels.values()) / pixels[largest]
    return 0


@cache
def _gigaflops() -> float:
    """Measure one core's speed. The process's clock counts every thread's time."""
    matrix, started = np.ones((1000, 1000), np.float32), time.process_time()
    for _ in range(10):
        matrix @ matrix
    return 20 / (time.process_time() - started)
