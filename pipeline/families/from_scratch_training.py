"""Features, triplets and a validation scorer go to the trainer, and a bundle comes out."""

from collections.abc import Sequence
from pathlib import Path

import torch

from videoprose.common.devices import choose_device
from videoprose.common.files import replacing_folder, write_json_lines
from videoprose.eval.cider import Cider
from videoprose.eval.protocols import letters_only
from videoprose.models.caption_model import CaptionModel
from videoprose.models.decoding.describe import describe
from videoprose.models.registry import build_model
from videoprose.models.settings import TrainSettings
from videoprose.models.text import word_vectors
from videoprose.models.text.vocabulary import Vocabulary
from videoprose.models.training.data import TrainingData
from videoprose.models.training.trainer import Trainer, Validate
from videoprose.pipeline.engine.console import log, progress
from videoprose.pipeline.families.base import BUNDLE, CHECKPOINT, LOG, Corpus, Family
from videoprose.pipeline.inputs.feature_reader import FeatureReader
from videoprose.pipeline.inputs.video import Video


def train_bundle(family: Family, corpus: Corpus, run: Path, videos_per_batch: int) -> str:
    """Carries on from a checkpoint if there is one. Returns a summary."""
    config = family.config
    settings, model_settings = config.train, family.own.model_dump()
    videos, reader, vocabulary = corpus.split("train"), corpus.reader, corpus.vocabulary
    assert vocabulary is not None
    widths = [stream.shape[1] for stream in reader.streams(videos[0]).values()]

    torch.manual_seed(settings.seed)
    model = build_model(config.model, model_settings, widths, len(vocabulary)).to(choose_device(config.device))
    captions = [corpus.paragraphs[video.id] for video in videos]
    data = TrainingData(lambda number: reader.rows(videos[number]), captions, vocabulary, model, settings)
    validate = _validator(corpus.split("val"), reader, vocabulary, settings, videos_per_batch)
    trainer = Trainer(model, data, validate, settings, run / CHECKPOINT)
    if not trainer.resume():
        if settings.word_vectors is not None:
            word_vectors.start_from(settings.word_vectors, model.embedding, vocabulary)
        trainer.start()
    _train(trainer, run / LOG)

    weights = trainer.best.state_dict()
    with replacing_folder(run / BUNDLE) as folder:
        bundle = family.bundle_of(corpus, weights, stream_widths=widths, vocabulary=vocabulary.words)
        bundle.write(folder, weights)
    best = trainer.history[trainer.standing.best_epoch - 1]
    score = "" if best["validation_cider"] is None else f", validation CIDEr {best['validation_cider']:.1f}"
    return f"{config.model}, epoch {best['epoch']} of {len(trainer.history)} kept{score}"


def _train(trainer: Trainer, log_file: Path) -> None:
    steps = trainer.data.steps_per_epoch
    with progress("train", trainer.settings.epochs * steps, len(trainer.history) * steps, "step") as bar:
        for record in trainer.epochs(bar.update):
            write_json_lines(log_file, trainer.history)
            score = "" if record["validation_cider"] is None else f", validation CIDEr {record['validation_cider']:.1f}"
            log.info("epoch %d: loss %.3f%s", record["epoch"], record["loss"], score)
    write_json_lines(log_file, trainer.history)  # a kill may have come between the last checkpoint and its log


def _validator(
    videos: Sequence[Video], reader: FeatureReader, vocabulary: Vocabulary, training: TrainSettings, size: int
) -> Validate:
    """CIDEr over letters only, whatever the protocol, so that training needs no Java."""
    if len(videos) < 2:
        log.warning("CIDEr needs two validation videos, and there are %d. The last epoch will be kept.", len(videos))
        return lambda model: []
    settings = training.validation
    if len(videos) > training.consensus_validation_videos:
        settings = settings.model_copy(update={"search": "beam"})
    cider = Cider([[letters_only(caption) for caption in video.captions] for video in videos])

    def validate(model: CaptionModel) -> list[float]:
        batches = (videos[at : at + size] for at in range(0, len(videos), size))
        captions = (
            each for batch in batches for each in describe(model, vocabulary, map(reader.rows, batch), settings)
        )
        return [cider.score(number, letters_only(" ".join(sentences))) for number, sentences in enumerate(captions)]

    return validate
