"""The train stage: a model bundle, trained on one split and chosen on another."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from videoprose.common.errors import UserError
from videoprose.common.files import digest, read_text
from videoprose.models.bundle import Bundle, write_decoding
from videoprose.pipeline.corpus import Corpus
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.engine.stage import FAILURES, Progress, StageRun
from videoprose.pipeline.families.base import BUNDLE, CHECKPOINT, CURVES, LOG, Family
from videoprose.pipeline.families.from_scratch import FromScratch
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.stages import triplets
from videoprose.pipeline.stages.layout import refusing_newer_formats


def train_model(run: Run, stage: StageRun, family: Family, corpus: Corpus, videos: Sequence[Video]) -> Path:
    """Train, unless a finished run has these inputs. Returns the bundle. `videos` are the manifest's."""
    stage.depends_on(_inputs(run, family, corpus, videos))
    folder, parsed = stage.home, run.stage_named("triplets")
    with refusing_newer_formats():
        Bundle.read(folder / BUNDLE)
    _drop_checkpoint_if_forced(stage)
    epochs = read_text(folder / LOG).count("\n") if (folder / LOG).exists() else 0
    stage.progress = Progress(epochs, family.config.train.epochs, "epochs")

    def train() -> str:
        if family.config.train.epochs and not corpus.split("train"):
            raise UserError(f"No video of the train split has features. See {corpus.folder / FAILURES}.")
        return family.train(run, corpus if parsed.skipped else triplets.with_triplets(corpus, parsed.folder), folder)

    stage.finish(train)
    if run.executor:  # also for a run that starts later, so that `caption` gets the model and decoding that are scored
        if isinstance(family, FromScratch):
            family.warn_of_kept_settings(folder / BUNDLE)
        write_decoding(folder / BUNDLE, family.config.captions)
        stage.publish(BUNDLE, LOG)
    return folder / BUNDLE


def _inputs(run: Run, family: Family, corpus: Corpus, videos: Sequence[Video]) -> dict[str, Any]:
    training, parsed = corpus.split("train"), run.stage_named("triplets")
    inputs = {
        "model": family.config.model,
        **family.training_key(corpus),
        **corpus.recipes.inputs(),
        "the training captions": digest({video.id: video.captions for video in training}),
        "the training videos": digest([[video.id, video.fingerprint] for video in training]),
        "the validation videos": digest([[video.fingerprint, video.captions] for video in corpus.split("val")]),
    }
    if not parsed.skipped:
        inputs |= {**triplets.inputs(family.config, videos), "the triplets' version": parsed.version}
    return inputs


def _drop_checkpoint_if_forced(stage: StageRun) -> None:
    """Delete the checkpoint for --force, only once, so that an interrupted run resumes from its new checkpoint."""
    invalidated = stage.invalidated()
    if stage.computes and invalidated and CHECKPOINT not in invalidated.records:
        for name in (CHECKPOINT, LOG):
            (stage.home / name).unlink(missing_ok=True)
        shutil.rmtree(stage.home / CURVES, ignore_errors=True)
        invalidated.add({CHECKPOINT: {}})
