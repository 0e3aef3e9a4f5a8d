"""The fast layers compute what PyTorch's own do."""

import pytest
import torch
from support.toy_models import toy_batch, toy_model
from torch.nn.functional import cross_entropy

from videoprose.models import fast_cpu
from videoprose.models.fast_cpu import Dropout, fast_layers


@pytest.mark.parametrize("probability", [0.15, 0.5, 0.9])
def test_fast_dropout_drops_its_share_and_keeps_the_mean(probability):
    torch.manual_seed(0)
    with fast_layers(bfloat16=False):
        dropped = Dropout(probability)(torch.ones(333, 301))
        assert Dropout(probability).eval()(torch.ones(3)).tolist() == [1, 1, 1]
    assert (dropped == 0).float().mean() == pytest.approx(probability, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.03)


def test_outside_the_block_dropout_draws_as_pytorch_does():
    with fast_layers(bfloat16=True):
        pass
    masks = []
    for layer in (Dropout(0.5), torch.nn.Dropout(0.5)):
        torch.manual_seed(0)
        masks.append(layer(torch.ones(100)))
    assert torch.equal(*masks)


@pytest.mark.parametrize(("name", "settings"), [("sfg", {"clip_size": 1, "anchors": 0}), ("sgn", {"suppress": False})])
def test_bfloat16_gives_nearly_the_gradients_of_float32(name, settings, monkeypatch):
    monkeypatch.setattr(fast_cpu, "SMALLEST_PRODUCT", 0)
    model, batch = toy_model(name, **settings), toy_batch()

    def gradients(bfloat16):
        with fast_layers(bfloat16):
            prediction = model(batch)
        loss = cross_entropy(prediction.logits, batch.words[batch.word_mask]) + prediction.auxiliary_loss
        found = torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True)
        return torch.cat([gradient.flatten() for gradient in found])

    exact = gradients(bfloat16=False)
    assert 0 < (gradients(bfloat16=True) - exact).norm() < 0.05 * exact.norm()
