"""`run --dry-run`: what is matched and what is missing, and a time measured on a sample. It writes nothing to --out."""

import shutil
import statistics
import tempfile
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np

from videoprose.common.errors import UserError, VideoError, examples
from videoprose.extract.extractor import Extractor
from videoprose.extract.sampling import sample_times
from videoprose.extract.settings import SPEECH
from videoprose.models.rows import Rows
from videoprose.pipeline.engine.executors.job import Resources, usable_cores
from videoprose.pipeline.engine.step import causes
from videoprose.pipeline.estimate import probed_sample, roughly
from videoprose.pipeline.families import family_named
from videoprose.pipeline.inputs.feature_reader import FeatureReader
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.settings.tree import Config
from videoprose.pipeline.stages.extraction import load_backbones
from videoprose.pipeline.stages.importing import Importing
from videoprose.pipeline.stages.raw_videos import LabelledVideos

TIMED_ROWS, MOST_READ = 32, 25
CAPTIONS_PARSED_PER_SECOND = 250


def findings(config: Config, stages: Collection[str]) -> Iterator[tuple[str, str]]:
    """Labels and lines, each as soon as it is known."""
    with tempfile.TemporaryDirectory() as scratch:
        family = family_named(config.model)(config.model_copy(update={"out": Path(scratch)}))
        stage = LabelledVideos(Path(scratch), family)
        labels = stage.matched
        captions = {
            split: [labels.captions[video] for video in labels.splits if labels.splits[video] == split]
            for split in ("train", "val", "test")
        }
        count = sum(len(labels.captions[video]) for video in labels.splits)
        yield "Matched", f"{len(labels.splits):,} videos, with {count:,} captions"
        for kind, names in labels.mismatches.items():
            if names:
                yield "Mismatch", f"{kind}: {len(names):,} ({examples(names)})"
        yield "Splits", ", ".join(f"{len(videos):,} {split}" for split, videos in captions.items())
        yield from (("", note) for note in labels.notes)
        if captions["val"] and not captions["test"]:
            yield "", "There is no test split, so the scores will be of the videos that the model is chosen on."
        if not shutil.which("java"):
            yield "Missing", "Java, without which there is no METEOR, and no score under the coco protocol"
        if config.train.epochs and not captions["train"]:
            raise UserError("No video is in the train split. Add a split column with train in it, or pass --splits.")
        family.check_training()

        seconds = {}
        if isinstance(stage.step, Importing):
            if lacking := stage.step.lacking_a_stream():
                yield "Mismatch", f"videos that a stream lacks: {len(lacking):,} ({examples(lacking)})"
            rows = _typical_imported(config, stage.step.items)
        else:
            probing = probed_sample(list(stage.step.items.values()), config)
            if not (videos := probing.videos()):
                raise UserError(f"None of the videos that were opened can be read.\n{causes(probing.failures())}")
            scale = len(labels.splits) / len(probing.items)
            hours = scale * sum(video.duration or 0 for video in videos) / 3600
            yield (
                "Video",
                f"{hours:,.2f} hours; of {len(probing.items)} opened, {len(probing.failures())} can't be read",
            )
            rows, sampled = _timed_extraction(config, videos)
            seconds["features"] = scale * sampled
        if family.needs_triplets:
            seconds["triplets"] = sum(map(len, captions["train"])) / CAPTIONS_PARSED_PER_SECOND
        seconds |= (later := family.rehearse(rows, captions))
        if due := {name: each for name, each in seconds.items() if name in stages}:
            parts = ", ".join(f"{name} {roughly(each)}" for name, each in due.items())
            yield "Time", f"about {roughly(sum(due.values()))} here, less whatever is done already: {parts}"
        if not later and {"train", "captions"}.intersection(stages):
            yield "", f"Training and captions come on top for {config.model}. `pipeline doctor` measures its rate."


def _typical_imported(config: Config, names: Mapping[str, tuple[str, ...]]) -> Mapping[str, Rows]:
    videos = [Video(video, imported_as=each) for video, each in names.items()]
    sample = list(islice(FeatureReader(imported=config.imported_features).readable(videos), MOST_READ))
    typical = sorted(sample, key=lambda streams: max(map(len, streams.values())))[len(sample) // 2]
    return {stream: rows.astype(np.float32) for stream, rows in typical.items()}


def _timed_extraction(config: Config, videos: Sequence[Video]) -> tuple[dict[str, Rows], float]:
    """Rows as many as a typical one of these has, and the seconds for them all at the pace of its start."""
    features = config.features
    counts = [len(sample_times(video.duration or 0, features.rate, features.count)) for video in videos]
    typical = videos[counts.index(length := statistics.median_high(counts))]
    recipes = [recipe for recipe in features.recipes() if recipe.stream != SPEECH]
    streams = [recipe.stream for recipe in recipes]
    with (
        closing(load_backbones(features, recipes, Resources(config.device, usable_cores()))) as backbones,
        closing(Extractor(features, backbones)) as extractor,
    ):
        try:
            with typical.opened() as (path, info):
                extractor.extract(
                    path, info, streams, slice(1)
                )  # the first call also starts the decoder and the device
                started = time.monotonic()
                found = extractor.extract(path, info, streams, slice(TIMED_ROWS))
                pace = (time.monotonic() - started) / min(length, TIMED_ROWS)
        except VideoError as error:
            raise UserError(f"No time could be measured, since {typical.id} {error}.") from error
    rows = {
        stream: np.resize(each.rows.astype(np.float32), (length, each.rows.shape[1])) for stream, each in found.items()
    }
    return rows, pace * sum(counts)
