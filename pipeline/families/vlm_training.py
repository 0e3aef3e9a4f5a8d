"""Examples and a validation scorer go to the tuner, and a bundle of adapters comes out."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import fmean

from videoprose.common.devices import choose_device
from videoprose.common.errors import UserError
from videoprose.common.files import replacing_folder
from videoprose.eval.cider import Cider
from videoprose.eval.protocols import letters_only
from videoprose.models.pretrained.adapters import bundled
from videoprose.models.pretrained.consensus import DocumentFrequency
from videoprose.models.pretrained.launch import tune
from videoprose.models.pretrained.model import Conversation, Example
from videoprose.models.pretrained.tuning import Tuning, best_adapters
from videoprose.models.pretrained.writer import Writer
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.families.base import BUNDLE, CHECKPOINT, Corpus, Family
from videoprose.pipeline.families.narration import conversation_about
from videoprose.pipeline.families.training_log import TrainingLog, with_score
from videoprose.pipeline.families.vlm_steps import Loader, frames_of
from videoprose.pipeline.inputs.frames import FrameReader
from videoprose.pipeline.inputs.video import Segment


def train_adapters(family: Family, loader: Loader, examples: Sequence[Example], corpus: Corpus, run: Path) -> str:
    """Carries on from a checkpoint if there is one. Returns a summary."""
    rarity = DocumentFrequency.of([each.sentences for each in examples])
    with closing(FrameReader(loader.frames)) as reader:
        _train(tuning := _tuning(family, loader, examples, rarity, corpus, reader, run / CHECKPOINT), run)
    adapters, ended = best_adapters(tuning.checkpoint)
    weights, ngrams = bundled(adapters, rarity)
    with replacing_folder(run / BUNDLE) as folder:
        bundle = family.bundle_of(corpus, weights, settings=tuning.pretrained.model_dump(), vocabulary=ngrams)
        bundle.write(folder, weights)
    kept = f"epoch {ended.best_epoch} of {len(ended.history)} kept"
    return f"{len(tuning.training)} segments, {kept}{with_score(ended.history[ended.best_epoch - 1])}"


def _tuning(
    family: Family,
    loader: Loader,
    examples: Sequence[Example],
    rarity: DocumentFrequency,
    corpus: Corpus,
    reader: FrameReader,
    checkpoint: Path,
) -> Tuning:
    settings, pretrained = family.config.train, loader.settings
    if not examples:
        raise UserError("No sentence of the train split has a segment to go with it: are the videos blank?")
    if len(videos := corpus.split("val")) < 2:
        log.warning("CIDEr needs two validation videos, and there are %d. The last epoch will be kept.", len(videos))
        videos = []
    held_out = [corpus.segments_of(video) for video in videos]
    few = len(videos) <= settings.consensus_validation_videos
    writer = replace(Writer.of(pretrained, rarity), samples=settings.validation.consensus_samples if few else 1)
    return Tuning(
        pretrained=pretrained,
        token_store=loader.token_store,
        settings=settings,
        training=examples,
        validation=[segment for segments in held_out for segment in segments],
        writer=writer,
        conversation=partial(_conversation, reader, writer),
        score=partial(_cider, [video.captions for video in videos], list(map(len, held_out))),
        checkpoint=checkpoint,
        device=choose_device(family.config.device).type,
    )


def _conversation(reader: FrameReader, writer: Writer, segment: Segment) -> Conversation:
    return conversation_about(segment, frames_of(segment, reader), writer)


def _cider(references: Sequence[Sequence[str]], segment_counts: Sequence[int], sentences: list[str]) -> float:
    """Over letters only, whatever the protocol, so that training needs no Java."""
    cider, left = Cider([list(map(letters_only, captions)) for captions in references]), iter(sentences)
    paragraphs = (" ".join(islice(left, count)) for count in segment_counts)
    return fmean(cider.score(number, letters_only(text)) for number, text in enumerate(paragraphs))


def _train(tuning: Tuning, run: Path) -> None:
    with closing(tune(tuning)) as steps:
        resumed = next(steps)
        with TrainingLog(
            run, resumed.history, resumed.steps, tuning.settings.epochs * tuning.steps_per_epoch
        ) as record:
            for state in steps:
                record.step({"loss": state.last_loss})
                if state.steps % tuning.steps_per_epoch == 0:
                    record.epoch(state.history)
