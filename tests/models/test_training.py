import numpy as np
import pytest
import torch
from support.toy_models import VOCABULARY, random_videos, toy_model

from videoprose.common.errors import UserError
from videoprose.models.decoding.describe import describe
from videoprose.models.settings import DecodingSettings, TrainSettings
from videoprose.models.tensor_files import checksum, load_tensors
from videoprose.models.text.sentence import ParsedSentence
from videoprose.models.training import data as data_module
from videoprose.models.training.data import TrainingData, truncated
from videoprose.models.training.stopping import EarlyStopping
from videoprose.models.training.trainer import Trainer

TEXTS = ["A man runs. A dog jumps over the ball.", "The red ball jumps.", "A dog runs fast. The man jumps."]
VIDEOS = [rows + 4 * np.eye(8, dtype=np.float32)[number] for number, rows in enumerate(random_videos([20, 6, 21]))]


def parsed(text):
    sentences = [tuple(part.split()) for part in text.split(".")[:-1]]
    return [ParsedSentence(words, words[1:2], words[2:3]) for words in sentences]


def trainer_for(checkpoint, name="sfg", validate=lambda model: [], read_rows=VIDEOS.__getitem__, **values):
    settings = TrainSettings(**{"epochs": 3, "min_steps_per_epoch": 3, "learning_rate": 0.02, **values})
    model = toy_model(name, dropout=0.05, feature_dropout=0.05)
    data = TrainingData(read_rows, [[parsed(text)] for text in TEXTS], VOCABULARY, model, settings)
    trainer = Trainer(model, data, validate, settings, checkpoint)
    if not trainer.resume():
        trainer.start()
    return trainer


def trained(trainer):
    list(trainer.epochs())
    return checksum(trainer.best.state_dict())


@pytest.mark.parametrize("name", ["sfg", "sgn"])
@pytest.mark.slow
def test_a_model_learns_to_tell_its_videos_apart(name, tmp_path):
    trainer = trainer_for(tmp_path / "checkpoint", name, epochs=6, min_steps_per_epoch=40)
    trained(trainer)
    for search in ("beam", "consensus"):
        captions = describe(trainer.best, VOCABULARY, VIDEOS, DecodingSettings(search=search))
        assert [" ".join(sentences) for sentences in captions] == TEXTS


@pytest.mark.parametrize(("name", "settings"), [("sfg", {}), ("sgn", {"optimizer": "adamax", "fast_cpu": True})])
def test_resumed_equals_uninterrupted(name, settings, tmp_path):
    for _ in range(2):
        next(trainer_for(tmp_path / "broken", name, **settings).epochs())
    resumed = trainer_for(tmp_path / "broken", name, **settings)
    assert len(resumed.history) == 2
    assert trained(resumed) == trained(trainer_for(tmp_path / "whole", name, **settings))


def test_a_batch_says_where_each_frame_was_before_temporal_dropout(tmp_path):
    data = trainer_for(tmp_path / "checkpoint", temporal_dropout=0.9).data
    batch = next(data.epoch(np.random.default_rng(0)))
    videos = batch.videos
    assert videos.mask.sum() < sum(map(len, VIDEOS))
    for row, number in enumerate(batch.video_numbers):
        kept = videos.mask[row]
        assert np.array_equal(videos.features[row, kept], VIDEOS[number][videos.positions[row, kept].numpy()])


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: data[:-9] + b"\x01" * 9])
def test_a_damaged_checkpoint_is_redone(damage, tmp_path, caplog):
    next(trainer_for(tmp_path / "damaged").epochs())
    (tmp_path / "damaged").write_bytes(damage((tmp_path / "damaged").read_bytes()))
    assert trained(trainer_for(tmp_path / "damaged")) == trained(trainer_for(tmp_path / "whole"))
    assert "starts again" in caplog.text


def test_a_nan_loss_stops_training_and_keeps_the_last_good_checkpoint(tmp_path):
    trainer = trainer_for(tmp_path / "checkpoint")
    epochs = trainer.epochs()
    next(epochs)
    trainer.model.word_bias.data[7] = torch.nan
    with pytest.raises(UserError, match=r"NaN or infinite in epoch 2.*checkpoint of epoch 1 is kept"):
        next(epochs)
    tensors, note = load_tensors(tmp_path / "checkpoint")
    assert len(note["history"]) == 1
    assert all(tensor.isfinite().all() for tensor in tensors.values())


def test_the_best_epoch_is_kept_and_a_clear_decline_stops_training(tmp_path):
    seen = []

    def validate(model):
        seen.append(checksum(model.state_dict()))
        return [30 - 5 * abs(len(seen) - 3) + video for video in range(10)]

    trainer = trainer_for(tmp_path / "checkpoint", validate=validate, epochs=10, patience=3)
    assert trained(trainer) == seen[2]
    assert len(trainer.history) == 6


def test_a_drop_within_the_noise_of_a_small_split_does_not_count_and_the_later_epoch_is_kept():
    gaps, small, large = np.array([9.0, -7, 6, -4]), EarlyStopping(), EarlyStopping()
    for stopping, videos in ((small, 1), (large, 100)):
        stopping.record(1, [20.0] * 4 * videos)
        stopping.record(2, list(20 - np.tile(gaps, videos)))
    assert [(each.best_epoch, each.epochs_behind) for each in (small, large)] == [(2, 0), (1, 1)]


def test_a_collapse_is_not_kept_however_small_the_split():
    stopping = EarlyStopping()
    assert [stopping.record(epoch, scores) for epoch, scores in enumerate(([400, 100], [0, 0]), 1)] == [True, False]


def test_many_small_drops_do_not_add_up_unnoticed():
    stopping, noise = EarlyStopping(), np.tile([3.0, -3], 8)
    for epoch, drop in enumerate((0, 1, 2, 3), 1):
        stopping.record(epoch, list(20 - drop + noise * bool(drop)))
    assert stopping.best_epoch == 2


def test_rows_that_do_not_fit_in_memory_are_read_again_to_the_same_effect(tmp_path, monkeypatch):
    cached, reads = trained(trainer_for(tmp_path / "cached")), []
    monkeypatch.setattr(data_module, "CACHE_BYTES", 0)
    streamed = trainer_for(tmp_path / "streamed", read_rows=lambda video: reads.append(video) or VIDEOS[video])
    assert trained(streamed) == cached
    assert len(reads) > 3 * len(VIDEOS)


@pytest.mark.parametrize(("most", "lengths"), [(9, [3, 6]), (8, [3]), (2, [2])])
def test_long_captions_are_cut_at_a_sentence_end_where_possible(most, lengths):
    assert [len(sentence.words) for sentence in truncated(parsed(TEXTS[0]), most)] == lengths
