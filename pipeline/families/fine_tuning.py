"""Fine-tuning a vision-language model: from the training videos to a bundle of adapters, and exporting that."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import fmean

from videoprose.common.devices import Hardware, choose_device, free_gpu_memory
from videoprose.common.errors import UsageError, UserError
from videoprose.common.files import replacing_folder
from videoprose.common.wording import plural
from videoprose.eval.cider import Cider
from videoprose.eval.protocols import letters_only
from videoprose.models.bundle import Bundle
from videoprose.models.pretrained.adapters import bundled, merge_adapters, read_adapters
from videoprose.models.pretrained.base_model import base_folder, takes_tiles
from videoprose.models.pretrained.consensus import DocumentFrequency
from videoprose.models.pretrained.distributed import tune
from videoprose.models.pretrained.generator import CaptionGenerator
from videoprose.models.pretrained.loading import load_module, load_processor
from videoprose.models.pretrained.lora_trainer import LoraJob, best_adapters
from videoprose.models.pretrained.model import Conversation, TrainingExample
from videoprose.models.pretrained.precision import warn_of_slow_kernels
from videoprose.pipeline.backends.local import LocalBackend
from videoprose.pipeline.corpus import Corpus
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.run import Run
from videoprose.pipeline.families.base import CHECKPOINT, Family, write_bundle
from videoprose.pipeline.families.fine_tuning_examples import (
    align_sentences,
    fit_segmentation,
    gather_examples,
    weigh_sentences,
)
from videoprose.pipeline.families.training_log import TrainingLog, with_score
from videoprose.pipeline.inputs.frames import FrameReader
from videoprose.pipeline.inputs.video import Segment
from videoprose.pipeline.ops.captioning import conversation_about
from videoprose.pipeline.ops.training_frames import stored_frames, training_frame_store


def fine_tune(run: Run, family: Family, corpus: Corpus, folder: Path) -> str:
    """Align and weigh the training sentences, and train adapters on them. Returns a summary."""
    assert isinstance(family.backend, LocalBackend)
    assert run.executor
    # The features stage has cached the work of these two.
    settings = fit_segmentation(run, corpus, family.backend.segmentation)
    segments = gather_examples(run, corpus, settings)
    backend = family.backend.with_settings(event_price=settings.event_price, clip_seconds=settings.clip_seconds)
    aligned = align_sentences(run, corpus, segments.untimed, backend, backend.caption_journal_name())
    examples = weigh_sentences(run, corpus, segments.timed | aligned)
    run.executor.release()  # training runs on this machine, and wants its memory and its cores
    warn_of_slow_kernels(Hardware.of(family.config.device), backend.settings)
    return train_adapters(family, backend, examples, corpus, folder)


def train_adapters(
    family: Family, backend: LocalBackend, examples: Sequence[TrainingExample], corpus: Corpus, folder: Path
) -> str:
    """Train, from a checkpoint if there is one, and write the bundle. Returns a summary."""
    idf = DocumentFrequency.of([each.sentences for each in examples])
    with closing(FrameReader(training_frame_store(corpus))) as reader:
        tuning = _tuning(family, backend, examples, idf, corpus, reader, folder / CHECKPOINT)
        _train(tuning, folder)
    free_gpu_memory()  # a Ray worker may be the next to load the model
    adapters, ended = best_adapters(tuning.checkpoint)
    weights, ngrams = bundled(adapters, idf)
    write_bundle(family, corpus, folder, weights, settings=tuning.pretrained.model_dump(), vocabulary=ngrams)
    kept = f"epoch {ended.best_epoch} of {len(ended.history)} kept"
    return f"{plural(len(tuning.training), 'segment')}, {kept}{with_score(ended.history[ended.best_epoch - 1])}"


def export_merged(backend: LocalBackend, out: Path) -> str:
    """Write the model with its adapters merged in, as other programs load it. Returns how to use it."""
    if backend.adapters is None:
        raise UsageError(f"This model has no adapters to merge: it is {backend.name}, without fine-tuning.")
    settings, bundle = backend.settings, backend.adapters.bundle
    module = load_module(settings, "auto", choose_device("cpu"))
    merge_adapters(module, read_adapters(Bundle.read(bundle), bundle)[0])
    with replacing_folder(out) as folder:
        module.save_pretrained(folder)
        load_processor(base_folder(settings), settings.model).save_pretrained(folder)
    how = "as a video if it takes one"
    if settings.visual_tokens:
        how += f", in at most {settings.visual_tokens} visual tokens if their number can be set"
    if takes_tiles(settings):
        how = f"tiled {settings.frames_per_picture} to a square picture"
    prompt = CaptionGenerator.of(settings).prompt
    frames = plural(settings.frames_per_event, "frame")
    return f"Wrote {out}. To use it, show it a segment's {frames}, {how}, and ask: {prompt}"


def _tuning(
    family: Family,
    backend: LocalBackend,
    examples: Sequence[TrainingExample],
    idf: DocumentFrequency,
    corpus: Corpus,
    reader: FrameReader,
    checkpoint: Path,
) -> LoraJob:
    settings, pretrained = family.config.train, backend.settings
    if not examples:
        raise UserError(
            "No sentence of the train split could be matched with a segment of its video. Check that the videos "
            "aren't blank."
        )
    videos = corpus.split("val")
    if len(videos) < 2:
        log.warning(
            "CIDEr needs two validation videos, and the split has %d. The last epoch will be kept.", len(videos)
        )
        videos = []
    held_out = [corpus.segments_of(video) for video in videos]
    uses_consensus = backend.is_small and len(videos) <= settings.consensus_validation_videos
    generator = replace(
        CaptionGenerator.of(pretrained, idf), samples=settings.validation.consensus_samples if uses_consensus else 1
    )
    return LoraJob(
        pretrained=pretrained,
        token_store=backend.vision_cache(training_frame_store(corpus)),
        settings=settings,
        training=examples,
        validation=[segment for segments in held_out for segment in segments],
        generator=generator,
        conversation=partial(_conversation, reader, generator),
        score=partial(_cider, [video.captions for video in videos], list(map(len, held_out))),
        checkpoint=checkpoint,
        device=choose_device(family.config.device).type,
    )


def _conversation(reader: FrameReader, generator: CaptionGenerator, segment: Segment) -> Conversation:
    return conversation_about(segment, stored_frames(segment, reader), generator)


def _cider(references: Sequence[Sequence[str]], segment_counts: Sequence[int], sentences: list[str]) -> float:
    """Score over letters only, whatever the protocol, so that training needs no Java."""
    cider, left = Cider([list(map(letters_only, captions)) for captions in references]), iter(sentences)
    paragraphs = (" ".join(islice(left, count)) for count in segment_counts)
    return fmean(cider.score(number, letters_only(text)) for number, text in enumerate(paragraphs))


def _train(tuning: LoraJob, folder: Path) -> None:
    with closing(tune(tuning)) as steps:
        resumed = next(steps)
        with TrainingLog(
            folder, resumed.history, resumed.steps, tuning.settings.epochs * tuning.steps_per_epoch
        ) as record:
            for state in steps:
                record.step({"loss": state.last_loss})
                if state.steps % tuning.steps_per_epoch == 0:
                    record.epoch(state.history)
