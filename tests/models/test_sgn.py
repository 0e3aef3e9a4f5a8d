import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import literal_sgn
from support.toy_models import CAPTIONS, SGN_VARIANTS, toy_batch, toy_model
from torch.nn.functional import cross_entropy

from videoprose.models.sgn import pair_scores
from videoprose.models.sgn.phrases import survivors
from videoprose.models.training.negatives import NegativeSampler


@pytest.mark.parametrize("variant", SGN_VARIANTS, ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_fast_equals_literal_in_logits_loss_and_gradients(variant, seed):
    model, batch = toy_model("sgn", seed, **variant), toy_batch(seed=seed)
    if model.phrase_encoder is not None:
        model.phrase_encoder.query.weight.data *= 5  # sharper attention, so that some phrases go and others stay
    fast = model(batch)

    logits, contrastive = [], []
    for row, caption in enumerate(CAPTIONS):
        rows, negative = (videos.features[row, videos.mask[row]] for videos in (batch.videos, batch.negatives))
        caption_logits, caption_contrastive = literal_sgn.caption_step_by_step(model, rows, negative, caption)
        logits.append(caption_logits)
        contrastive += caption_contrastive
    auxiliary = model.settings.contrastive_weight * torch.stack(contrastive or [torch.zeros(())]).mean()

    torch.testing.assert_close(fast.logits, torch.cat(logits))
    torch.testing.assert_close(fast.auxiliary_loss, auxiliary)
    targets, parameters = batch.words[batch.word_mask], list(model.parameters())
    torch.testing.assert_close(
        torch.autograd.grad(cross_entropy(fast.logits, targets) + fast.auxiliary_loss, parameters),
        torch.autograd.grad(cross_entropy(torch.cat(logits), targets) + auxiliary, parameters),
    )
    if variant == {"suppress": True}:
        every_phrase = sum(max(step, 1) for caption in CAPTIONS for step in range(len(caption)))
        assert len(targets) < len(contrastive) < every_phrase


@given(st.integers(1, 7), st.integers(0, 10_000), st.sampled_from([0, 0.1, 0.2, 0.5]))
def test_suppressor_equals_algorithm_1_and_always_leaves_a_phrase(count, seed, threshold):
    # Eighths add up exactly, so ties are common and are true ties.
    attention = torch.tensor(np.random.default_rng(seed).multinomial(8, [1 / count] * count, count) / 8)
    kept = survivors(attention, torch.ones(count, dtype=torch.bool), threshold).nonzero()[:, 0].tolist()
    assert kept == literal_sgn.phrase_suppressor(attention, threshold)
    assert kept


@pytest.mark.parametrize(
    ("attention", "kept"),
    [([[1.0]], [True]), ([[1.0, 0], [0, 1]], [True, True]), ([[0.5, 0.5], [0.5, 0.5]], [True, False])],
    ids=["no phrase suppresses itself", "unlike phrases stay", "one of a tied pair stays"],
)
def test_corrections_to_algorithm_1(attention, kept):
    assert survivors(torch.tensor(attention), torch.ones(len(kept), dtype=torch.bool), 0.2).tolist() == kept


def test_a_negative_shares_only_stopwords_or_else_the_fewest_words():
    stopword, man, dog, runs, cat = range(5)
    captions = [(0, [stopword, man, runs]), (1, [dog]), (1, [man]), (2, [stopword, cat]), (3, [dog, cat])]
    sampler, rng = NegativeSampler(captions, 4, {stopword}), np.random.default_rng(0)
    assert {sampler.draw(0, [stopword, man, runs], rng) for _ in range(40)} == {2, 3}
    assert {sampler.draw(0, [man, dog, cat], rng) for _ in range(40)} == {2}


def test_a_negative_can_avoid_the_words_of_all_of_a_videos_captions():
    man, dog, cat = range(3)
    sampler = NegativeSampler([(0, [man]), (0, [dog]), (1, [dog]), (2, [cat])], 3, stopwords=set())
    rng = np.random.default_rng(0)
    assert {sampler.draw(0, [man], rng) for _ in range(40)} == {1, 2}
    assert {sampler.draw(0, None, rng) for _ in range(40)} == {2}


@pytest.mark.parametrize("setting", ["phrase_sharpness", "phrase_distance_penalty"])
def test_a_lower_sharpness_or_distance_penalty_gives_a_word_less_of_its_own_phrase(setting):
    sharp, blunt = (toy_model("sgn", **{setting: value})(toy_batch()) for value in (3, 0))
    assert blunt.measures["own_attention"] < sharp.measures["own_attention"]


@pytest.mark.parametrize("scale", [1, 5, 50], ids=["ordinary", "saturated", "past the exponential's range"])
def test_pair_scores_in_chunks_equal_the_formula_in_value_and_gradients(scale, monkeypatch):
    monkeypatch.setattr(pair_scores, "VALUES_PER_CHUNK", 3 * 5 * 7)
    torch.manual_seed(0)
    inputs = [
        (size * torch.randn(*shape)).requires_grad_()
        for size, shape in ((scale, (40, 7)), (scale, (4, 5, 7)), (1, (7,)))
    ]
    (queries, keys, u), owners, weights = inputs, torch.randint(3, (40,)), torch.randn(40, 5)
    ours, plain = pair_scores.pair_scores(queries, keys, owners, u), (queries[:, None] + keys[owners]).tanh() @ u
    torch.testing.assert_close(ours, plain, atol=1e-4, rtol=1e-4)
    gradients = (torch.autograd.grad(scores, inputs, weights) for scores in (ours, plain))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_training_adds_the_same_noise_to_all_frames_of_a_clip_and_inference_adds_none():
    model = toy_model("sgn", feature_dropout=0, feature_noise=0.5)
    videos = toy_batch(lengths=(6, 6, 6, 6)).videos

    def frames():
        return model.start(videos).static["frames"]

    clean = frames()
    assert torch.equal(frames(), clean)
    model.train()
    noise = frames() - clean
    torch.testing.assert_close(noise, noise[:, :1].expand_as(noise))
    assert not torch.allclose(noise[0], noise[1], atol=0.01)
