"""What must hold of every variant of both captioners."""

from dataclasses import replace

import pytest
import torch
from support.toy_models import CAPTIONS, CPU, VARIANTS, VOCABULARY, random_videos, toy_batch, toy_model
from torch.nn.functional import cross_entropy

from videoprose.models.batch import Videos
from videoprose.models.decoding.beam import beam_search
from videoprose.models.decoding.describe import describe
from videoprose.models.decoding.rules import Rules
from videoprose.models.settings import DecodingSettings
from videoprose.models.text.sentence import Length
from videoprose.models.text.vocabulary import START, STOP

pytestmark = pytest.mark.parametrize(("name", "variant"), VARIANTS, ids=str)


def test_a_training_step_gives_finite_gradients(name, variant):
    model, batch = toy_model(name, **variant).train(), toy_batch()
    prediction = model(batch)
    (cross_entropy(prediction.logits, batch.words[batch.word_mask]) + prediction.auxiliary_loss).backward()
    unused = ["triplet_projection.weight", "triplet_projection.bias"] if variant.get("anchors") == 0 else []
    gradients = {name: parameter.grad for name, parameter in model.named_parameters()}
    assert all(gradient.isfinite().all() for gradient in gradients.values() if gradient is not None)
    assert [name for name, gradient in gradients.items() if gradient is None] == unused


@pytest.mark.parametrize(("search", "beam_width"), [("beam", 1), ("beam", 3), ("consensus", 1)])
def test_batch_neighbours_change_no_caption(name, variant, search, beam_width):
    model, videos = toy_model(name, **variant), random_videos([1, 2, 7, 24, 13])
    settings = DecodingSettings(search=search, beam_width=beam_width, consensus_samples=6, max_words=12)
    together = describe(model, VOCABULARY, videos, settings)
    assert together == [describe(model, VOCABULARY, [video], settings)[0] for video in videos]


def test_whatever_the_padding_holds_changes_nothing(name, variant):
    model, batch = toy_model(name, **variant), toy_batch()
    rows = torch.cat([batch.videos.features, torch.zeros(4, 5, 8)], 1)
    mask = torch.cat([batch.videos.mask, torch.zeros(4, 5, dtype=torch.bool)], 1)
    noisy = Videos(rows.where(mask[..., None], 50 * torch.randn_like(rows)), mask)
    torch.testing.assert_close(model(replace(batch, videos=noisy)).logits, model(batch).logits)
    settings, rules = DecodingSettings(max_words=12), Rules(VOCABULARY, model.roles, 4)
    assert beam_search(model, noisy, settings, rules) == beam_search(model, batch.videos, settings, rules)


@pytest.mark.parametrize("training", [False, True])
def test_no_future_word_reaches_a_prediction(name, variant, training):
    model, batch = toy_model(name, **variant).train(training), toy_batch()

    def first_caption_logits(words):
        torch.manual_seed(0)
        return model(replace(batch, words=words)).logits[: len(CAPTIONS[0])]

    for position in (1, 5, 8):
        changed = batch.words.clone()
        changed[0, position:10] = changed[0, position:10].where(changed[0, position:10] == STOP, 16)
        ours, theirs = first_caption_logits(batch.words), first_caption_logits(changed)
        torch.testing.assert_close(ours[: position + 1], theirs[: position + 1])
        assert not torch.allclose(ours[position + 1], theirs[position + 1])


def test_cached_steps_equal_one_pass_over_the_caption(name, variant):
    model, words = toy_model(name, **variant), torch.tensor([[START, *CAPTIONS[0]]])
    model.calibrate(
        random_videos([21]).__getitem__, [Length(2, 8)]
    )  # so that a plan has as many sentences as the caption
    state = model.start(Videos.stack(random_videos([21]), CPU))
    steps = [model.step(state, words[:, :length]) for length in range(1, words.shape[1])]
    torch.testing.assert_close(torch.cat(steps), model(toy_batch(CAPTIONS[:1], [21])).logits)
