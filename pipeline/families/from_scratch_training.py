"""Training SFG or SGN: from features and triplets to a bundle."""

from collections.abc import Sequence
from pathlib import Path

import torch

from videoprose.common.devices import choose_device
from videoprose.eval.cider import Cider
from videoprose.eval.protocols import letters_only
from videoprose.models.caption_model import CaptionModel
from videoprose.models.decoding.describe import describe
from videoprose.models.migrations import as_in_format, model_format
from videoprose.models.registry import build_model
from videoprose.models.settings import VIDEOS_PER_BATCH, TrainSettings
from videoprose.models.text import word_vectors
from videoprose.models.text.vocabulary import Vocabulary
from videoprose.models.training.data import TrainingData
from videoprose.models.training.trainer import Trainer, Validate
from videoprose.pipeline.corpus import Corpus
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.families.base import CHECKPOINT, Family, write_bundle
from videoprose.pipeline.families.starting_point import StartingPoint
from videoprose.pipeline.families.training_log import TrainingLog, with_score
from videoprose.pipeline.inputs.feature_reader import FeatureReader
from videoprose.pipeline.inputs.video import Video


def train_bundle(family: Family, corpus: Corpus, folder: Path, start: StartingPoint | None) -> str:
    """Train, from a checkpoint if there is one, and write the bundle. Returns a summary."""
    config, videos, reader, vocabulary = (
        family.config,
        corpus.split("train"),
        corpus.feature_reader(),
        corpus.vocabulary,
    )
    assert vocabulary is not None
    settings, own = (
        config.train,
        as_in_format(model_format(folder / CHECKPOINT), config.model, family.settings.model_dump()),
    )
    if start:
        own, vocabulary = start.settings(family.settings), start.grown(vocabulary)
    widths = [stream.shape[1] for stream in reader.streams(videos[0]).values()]

    torch.manual_seed(settings.seed)
    model = build_model(config.model, own, widths, len(vocabulary)).to(choose_device(config.device))
    captions = [corpus.paragraphs[video.id] for video in videos]
    data = TrainingData(lambda number: reader.rows(videos[number]), captions, vocabulary, model, settings)
    validate = _validator(corpus.split("val"), reader, vocabulary, settings)
    trainer = Trainer(model, data, validate, settings, folder / CHECKPOINT)
    if not trainer.resume():
        if settings.word_vectors is not None:
            word_vectors.start_from(settings.word_vectors, model.embedding, vocabulary)
        trainer.start(start.pass_on(model, own) if start else None)
    _train(trainer, folder)

    weights = trainer.best.state_dict()
    write_bundle(family, corpus, folder, weights, settings=own, stream_widths=widths, vocabulary=vocabulary.words)
    best = trainer.history[trainer.stopping.best_epoch - 1]
    return f"{config.model}, epoch {best['epoch']} of {len(trainer.history)} kept{with_score(best)}"


def _train(trainer: Trainer, folder: Path) -> None:
    steps = trainer.data.steps_per_epoch
    with TrainingLog(folder, trainer.history, len(trainer.history) * steps, trainer.settings.epochs * steps) as record:
        for _ in trainer.epochs(lambda: record.step(trainer.last_step)):
            record.epoch(trainer.history)


def _validator(
    videos: Sequence[Video], reader: FeatureReader, vocabulary: Vocabulary, training: TrainSettings
) -> Validate:
    """Return a scorer of CIDEr over letters only, whatever the protocol, so that training needs no Java."""
    if len(videos) < 2:
        log.warning(
            "CIDEr needs two validation videos, and the split has %d. The last epoch will be kept.", len(videos)
        )
        return lambda model: []
    settings = training.validation_of(len(videos))
    cider = Cider([[letters_only(caption) for caption in video.captions] for video in videos])

    def validate(model: CaptionModel) -> list[float]:
        batches = (videos[at : at + VIDEOS_PER_BATCH] for at in range(0, len(videos), VIDEOS_PER_BATCH))
        captions = (
            each for batch in batches for each in describe(model, vocabulary, map(reader.rows, batch), settings)
        )
        return [cider.score(number, letters_only(" ".join(sentences))) for number, sentences in enumerate(captions)]

    return validate
