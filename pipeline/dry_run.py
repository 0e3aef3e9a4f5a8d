"""`run --dry-run`: what is matched and what is missing, and a time measured on a sample. It writes nothing to --out."""

import shutil
import statistics
import tempfile
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np

from videoprose.common.errors import UserError, VideoError, examples
from videoprose.common.wording import plural
from videoprose.extract.decoder_process import DecoderProcess
from videoprose.extract.extractor import Extractor
from videoprose.extract.sampling import sample_times
from videoprose.extract.settings import SPEECH
from videoprose.models.rows import Rows
from videoprose.pipeline.engine.failures import commonest_reasons
from videoprose.pipeline.engine.worker import Device, usable_cores
from videoprose.pipeline.estimate import Rates, Workload, estimate_seconds, roughly
from videoprose.pipeline.families import load_family
from videoprose.pipeline.families.from_scratch import FromScratch
from videoprose.pipeline.inputs.feature_reader import FeatureReader
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.ops.features import load_backbones
from videoprose.pipeline.ops.importing import lacking_a_stream
from videoprose.pipeline.settings.tree import Config
from videoprose.pipeline.stages.manifest import match_annotations

TIMED_FRAMES, MOST_READ = 32, 25
CAPTIONS_PARSED_PER_SECOND = 250


def findings(config: Config, stages: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yield a label and a line for each finding, as soon as it is known."""
    annotated = match_annotations(config)
    labels = annotated.labels
    captions = {
        split: [labels.captions[video] for video in labels.splits if labels.splits[video] == split]
        for split in ("train", "val", "test")
    }
    count = sum(len(labels.captions[video]) for video in labels.splits)
    yield "Matched", f"{plural(len(labels.splits), 'video')}, with {plural(count, 'caption')}"
    for kind, names in labels.mismatches.items():
        if names:
            yield "Mismatch", f"{kind}: {len(names):,} ({examples(names)})"
    yield "Splits", ", ".join(f"{len(videos):,} {split}" for split, videos in captions.items())
    yield from (("", note) for note in labels.notes)
    if captions["val"] and not captions["test"]:
        yield "", "There is no test split, so the model will be scored on the validation split."
    if not shutil.which("java"):
        yield "Missing", "Java, which METEOR and the coco protocol need"
    if config.train.epochs and not captions["train"]:
        raise UserError("No video is in the train split. Add a split column with train in it, or pass --splits.")
    with tempfile.TemporaryDirectory() as scratch:  # the check records what it finds
        family = load_family(config.model_copy(update={"out": Path(scratch)}))
        family.check("train", is_first_use=False)

    seconds = {}
    if annotated.streams:
        lacking = lacking_a_stream(annotated.videos, annotated.streams)
        if lacking:
            yield "Mismatch", f"videos that are missing from a feature stream: {len(lacking):,} ({examples(lacking)})"
        typical = _typical_imported(config, annotated.videos)
    else:
        workload = Workload.of(annotated.videos, config)
        if not workload.sample:
            raise UserError(f"None of the videos that were opened can be read.\n{commonest_reasons(workload.failures)}")
        hours, unreadable = workload.seconds / 3600, len(workload.failures)
        yield "Video", f"{hours:,.2f} hours; of {workload.probed} opened, {unreadable} can't be read"
        typical, per_frame = _time_extraction(config, workload.sample)
        rates = Rates(per_frame * workload.frames(config) / workload.seconds, per_segment=0)
        seconds["features"] = estimate_seconds(family, workload, rates)
    if isinstance(family, FromScratch):
        from videoprose.pipeline.families.from_scratch_timing import time_training

        seconds["triplets"] = sum(map(len, captions["train"])) / CAPTIONS_PARSED_PER_SECOND
        seconds |= time_training(family, typical, captions)
    chosen = {name: each for name, each in seconds.items() if name in stages}
    if chosen:
        parts = ", ".join(f"{name} {roughly(each)}" for name, each in chosen.items())
        yield "Time", f"about {roughly(sum(chosen.values()))} on this machine, if nothing is done yet: {parts}"
    if "train" not in seconds and {"train", "captions"}.intersection(stages):
        yield "", f"Training and captioning with {config.model} are not included. `pipeline doctor` measures its speed."


def _typical_imported(config: Config, videos: Sequence[Video]) -> list[Rows]:
    """Return the streams of a video of median length."""
    sample = list(islice(FeatureReader(imported=config.imported_features).readable(videos), MOST_READ))
    typical = sorted(sample, key=lambda streams: max(map(len, streams.values())))[len(sample) // 2]
    return [stream.astype(np.float32) for stream in typical.values()]


def _time_extraction(config: Config, videos: Sequence[Video]) -> tuple[list[Rows], float]:
    """Extract the start of a video of median length. Returns streams of its full size, and the seconds per frame."""
    settings = config.features
    counts = [len(sample_times(video.duration or 0, settings.rate, settings.count)) for video in videos]
    length = statistics.median_high(counts)
    typical = videos[counts.index(length)]
    recipes = [recipe for recipe in settings.recipes() if recipe.stream != SPEECH]
    streams = [recipe.stream for recipe in recipes]
    with (
        closing(load_backbones(settings, recipes, Device(config.device, usable_cores()))) as backbones,
        closing(DecoderProcess(settings.decode_deadline)) as decoder,
    ):
        extractor = Extractor(settings, backbones, decoder)
        try:
            with typical.opened() as (path, info):
                extractor.extract(path, info, streams, slice(1))  # which starts the decoder and the device
                started = time.monotonic()
                found = extractor.extract(path, info, streams, slice(TIMED_FRAMES))
                per_frame = (time.monotonic() - started) / min(length, TIMED_FRAMES)
        except VideoError as error:
            raise UserError(f"No time could be measured, since {typical.id} {error}.") from error
    return [np.resize(each.rows.astype(np.float32), (length, each.rows.shape[1])) for each in found.values()], per_frame
