"""How long SFG or SGN will take, from a few steps of an untrained model of the real size on the real device."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from videoprose.common.devices import choose_device, one_torch_thread
from videoprose.extract.imported import side_by_side
from videoprose.models.decoding.describe import describe
from videoprose.models.registry import build_model
from videoprose.models.rows import Rows
from videoprose.models.settings import VIDEOS_PER_BATCH, DecodingSettings
from videoprose.models.text.prose import split_sentences
from videoprose.models.text.sentence import WORD, Paragraph, ParsedSentence
from videoprose.models.text.vocabulary import Vocabulary
from videoprose.models.training.data import TrainingData
from videoprose.models.training.trainer import Trainer
from videoprose.pipeline.families.base import Family

TIMED_STEPS = 5


def time_training(
    family: Family, streams: Sequence[Rows], captions: Mapping[str, Sequence[Sequence[str]]]
) -> dict[str, float]:
    """Return the seconds to expect of the stages train and captions, from a typical video's streams."""
    config, settings, rows = family.config, family.config.train, side_by_side(streams)
    paragraphs = [[_roughly_parsed(text) for text in texts] for texts in captions["train"]]
    sentences = [sentence for video in paragraphs for paragraph in video for sentence in paragraph]
    vocabulary = Vocabulary.build(sentences, config.triplets.min_count)
    model = build_model(
        config.model, family.settings.model_dump(), [each.shape[1] for each in streams], len(vocabulary)
    )
    data = TrainingData(lambda _: rows, paragraphs, vocabulary, model.to(choose_device(config.device)), settings)
    usual_words = round(statistics.mean(len(pair.words) for pair in data.pairs))

    def seconds_per_video(decoding: DecodingSettings) -> float:
        """Time the decoding of a video. It is cut at the usual length, since an untrained model doesn't stop."""
        count = VIDEOS_PER_BATCH if decoding.search == "beam" else 1
        cut_short = decoding.model_copy(update={"max_words": min(usual_words, decoding.max_words)})
        return _seconds(partial(describe, model, vocabulary, [rows] * count, cut_short)) / count

    validation = len(captions["val"]) * seconds_per_video(settings.validation_of(len(captions["val"])))
    with one_torch_thread():
        writing = len(captions["test"] or captions["val"]) * seconds_per_video(config.captions)
    trainer = Trainer(model.train(), data, lambda _: [], settings, Path("unused"))
    batches = islice(data.epoch(np.random.default_rng(0)), TIMED_STEPS)
    step = statistics.median(_seconds(partial(trainer.step, batch, 0)) for batch in batches)
    return {"train": settings.epochs * (data.steps_per_epoch * step + validation), "captions": writing}


def _roughly_parsed(caption: str) -> Paragraph:
    """Return stand-ins for parsed sentences, of the right sizes, without the minutes that spaCy would take."""
    sentences = (tuple(WORD.findall(text)) for text in split_sentences(caption))
    return [ParsedSentence(words, words[:3]) for words in sentences if words]


def _seconds(work: Callable[[], object]) -> float:
    started = time.monotonic()
    work()
    return time.monotonic() - started
