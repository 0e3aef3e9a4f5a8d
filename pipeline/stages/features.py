"""The features stage: each video's features, and whatever else is prepared for the model to read."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from videoprose.common.errors import UsageError, UserError
from videoprose.common.files import digest
from videoprose.common.wording import plural
from videoprose.extract.settings import SPEECH
from videoprose.models.screen_text import ScreenReader
from videoprose.pipeline.corpus import Corpus
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.failures import commonest_reasons
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.engine.stage import Stage, StageRun
from videoprose.pipeline.families.base import Family
from videoprose.pipeline.inputs.sources import source_at
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.inputs.video_tables import read_contexts, read_spans
from videoprose.pipeline.inputs.zones import read_zones
from videoprose.pipeline.ops import objects
from videoprose.pipeline.ops.features import Extraction, download_backbones
from videoprose.pipeline.ops.speech import load_transcriber
from videoprose.pipeline.recipes import Recipes


def check(stage: Stage, family: Family) -> None:
    """Refuse wrong settings and tables, and download the models, before any video is read."""
    config = family.config
    recipes = Recipes(config, stage.folder, family.model_type.reads_features)
    if config.imported_features and recipes.transcriber:
        raise UsageError("Speech is transcribed from videos, so it needs --videos in place of --features.")
    if config.imported_features and (config.screen_text.read or config.segments.are_given):
        raise UsageError("--read-text, --shots and --segments look at frames, so they need videos and no --features.")
    if config.objects.zones:
        read_zones(config.objects.zones, config.encoding)
    if objects.is_asked_for(config, family.backend):
        if config.imported_features:
            raise UsageError("--objects and --zones look at frames, so they need videos and no --features.")
        if not stage.has_run_with("the detector", objects.detector_key(config)):
            objects.check_detector(config)
    if config.context_table:
        read_contexts(config.context_table, config.reading)
    if config.segments.table:
        read_spans(config.segments.table, config.reading)
    if config.screen_text.read and not stage.has_run_with("screen_text.read", True):
        ScreenReader(threads=1)
    if recipes.transcriber and not stage.has_run_with("the speech settings", recipes.transcriber):
        load_transcriber(config.speech, "cpu")
    of_pictures = (recipe for recipe in recipes.resolved() if recipe.stream != SPEECH)
    download_backbones(config.features, (each for each in of_pictures if not (recipes.store / each.key).exists()))
    Recipes(config, stage.folder, family.model_type.reads_features).record_revisions()


def new_corpus(run: Run, folder: Path, family: Family, videos: Sequence[Video]) -> Corpus:
    """Return a corpus of these videos, with the precision of any features that it lacks resolved."""
    config = family.config
    if any(len(video.imported_as) != len(config.imported_features) for video in videos):
        raise UsageError(
            f"The manifest in {folder.parent} was made with other --features. "
            "Pass the same ones, or run from raw_videos."
        )
    corpus = Corpus(config, videos, folder, Recipes(config, folder, family.model_type.reads_features))
    # Only when there is something to extract, so that features which were finished on a GPU are valid anywhere.
    if run.executor and run.computes and Extraction(run, corpus).pending():
        if any(video.split for video in videos) and not source_at(config.videos).exists():
            raise UserError(f"{config.videos} does not exist. Name the folder of videos with --videos.")
        if config.features.precision != "float32" and corpus.recipes.as_named:
            corpus.recipes.record_precision(config.features.precision != "int8" and run.executor.has_gpu())
    return corpus


def inputs(family: Family, corpus: Corpus) -> dict[str, Any]:
    config = family.config
    spans = read_spans(config.segments.table, config.reading) if config.segments.table else None
    if_asked = {
        "the speech settings": corpus.recipes.transcriber,
        "segments.shots": config.segments.shots,
        "screen_text.read": config.screen_text.read,
        "the detector": objects.detector_key(config) if objects.is_asked_for(config, family.backend) else None,
        "the spans": digest(spans) if spans else None,
    }
    return {
        **corpus.recipes.inputs(),
        **family.segment_key(),
        **{name: value for name, value in if_asked.items() if value},
        "the videos": digest([[video.id, video.fingerprint] for video in corpus.videos]),
    }


def summarize(stage: StageRun, corpus: Corpus, needs_videos: bool) -> str:
    if needs_videos and not corpus.videos:
        raise UserError(f"Features could not be extracted from any video.\n{commonest_reasons(stage.failures)}")
    if not corpus.recipes.transcriber and any(video.info and video.info.has_sound for video in corpus.videos):
        log.info("Some of the videos have sound. To transcribe their speech, add --speech.")
    parts = [plural(len(corpus.videos), "video")]
    if corpus.config.imported_features:
        parts.append("imported")
    elif corpus.recipes.as_named:
        parts.append(" and ".join(recipe.backbone for recipe in corpus.recipes.as_named))
    if corpus.shots is not None:
        parts.append(plural(sum(map(len, corpus.shots.values())), "segment"))
    if corpus.too_short_shots:
        return f"{', '.join(parts)}; {plural(corpus.too_short_shots, 'shot is', 'shots are')} too short"
    return ", ".join(parts)
