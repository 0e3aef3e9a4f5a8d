"""The papers' mechanisms learn, on data where the right answer is planted."""

from typing import NamedTuple

import numpy as np
import pytest
import torch
from support.toy_models import CPU

from videoprose.models.batch import Videos
from videoprose.models.registry import build_model
from videoprose.models.settings import TrainSettings
from videoprose.models.text.sentence import ParsedSentence
from videoprose.models.text.vocabulary import Vocabulary
from videoprose.models.training.data import TrainingData
from videoprose.models.training.trainer import Trainer

WIDTH = 32
NOUNS = ["cat", "dog", "man", "car", "bird", "boat", "girl", "horse"]
VOCABULARY = Vocabulary([*NOUNS, "a", "and", "then"])
LOOKS = np.random.default_rng(0).normal(size=(len(NOUNS), WIDTH))


class Planted(NamedTuple):
    """Two to four events. Of each two frames one shows its event's noun, and the other is noise of the same size."""

    rows: np.ndarray
    nouns: list[str]
    event: np.ndarray
    informative: np.ndarray


def planted(count, seed):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        nouns = rng.permutation(len(NOUNS))[: rng.integers(2, 5)]
        event = np.repeat(np.arange(len(nouns)), 2 * rng.integers(4, 7, len(nouns)))
        informative = np.arange(len(event)) % 2 == rng.integers(0, 2, len(event) // 2).repeat(2)
        noise = rng.normal(size=(len(event), WIDTH))
        rows = np.where(informative[:, None], LOOKS[nouns[event]] + 0.5 * noise, 1.12 * noise)
        yield Planted(rows.astype(np.float32), [NOUNS[noun] for noun in nouns], event, informative)


def trained(name, settings, caption, checkpoint):
    videos, schedule = list(planted(800, seed=1)), TrainSettings(epochs=1, min_steps_per_epoch=200)
    torch.manual_seed(0)
    model = build_model(name, settings, [WIDTH], len(VOCABULARY))
    captions = [[caption(video.nouns)] for video in videos]
    data = TrainingData(lambda number: videos[number].rows, captions, VOCABULARY, model, schedule)
    trainer = Trainer(model, data, lambda model: [], schedule, checkpoint)
    trainer.start()
    list(trainer.epochs())
    return trainer


@pytest.fixture(scope="module")
def encodings(tmp_path_factory):
    """Of new videos."""
    settings = {"width": WIDTH, "heads": 2, "decoder_layers": 1, "sentence_plan": False}
    checkpoint = tmp_path_factory.mktemp("sfg") / "checkpoint"
    model = trained(
        "sfg", settings, lambda nouns: [ParsedSentence((noun,), (noun,)) for noun in nouns], checkpoint
    ).best
    videos = [(video, Videos.stack([video.rows], CPU)) for video in planted(100, seed=2)]
    return [(video, model.eval().encoder(model.normalise(each.features), each.mask)) for video, each in videos]


@pytest.mark.slow
def test_clip_grouping_keeps_the_informative_frame_where_chance_keeps_half(encodings):
    assert np.mean([video.informative[encoding.frames.indices[0]].mean() for video, encoding in encodings]) > 0.85


@pytest.mark.slow
def test_the_anchors_picks_cover_the_events(encodings):
    covered = [len(set(video.event[encoding.picks[-1][0]])) / len(video.nouns) for video, encoding in encodings]
    assert np.mean(covered) > 0.85  # anchors that crowd together, as free queries and keys do, cover two thirds


@pytest.mark.slow
def test_several_phrases_a_word_survive_training(tmp_path):
    def caption(nouns):
        return [ParsedSentence(tuple(" and then ".join(f"a {noun}" for noun in nouns).split()))]

    sizes = {"stream_width": 16, "word_width": 32, "phrase_inner_width": 32, "attention_width": 16, "lstm_width": 32}
    trainer = trained("sgn", sizes, caption, tmp_path / "checkpoint")
    assert trainer.history[0]["phrases_per_word"] > 3  # free queries and keys average 2, and end at exactly 1
    assert trainer.last_step["phrases_per_word"] > 1.5
