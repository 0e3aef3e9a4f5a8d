import pytest
import torch
from torch import nn

from videoprose.common import int8
from videoprose.common.int8 import Int8Linear, RotatedInt8Linear, has_int8_kernels, quantise

pytestmark = pytest.mark.skipif(not has_int8_kernels(), reason="this CPU has no int8 kernels")


@pytest.mark.parametrize("largest_weight", [63, int8.largest_weight()])
def test_it_is_near_the_exact_layer_even_beside_a_huge_token(monkeypatch, largest_weight):
    monkeypatch.setattr(int8, "largest_weight", lambda: largest_weight)
    torch.manual_seed(0)
    linear, inputs = nn.Linear(64, 48), torch.randn(2, 5, 64)
    inputs[0, 0] *= 1000
    inputs[0, 1] = 0
    exact, rough = linear(inputs), Int8Linear(linear)(inputs)
    assert ((rough - exact).norm(dim=2) < 0.02 * exact.norm(dim=2)).all()


@pytest.mark.parametrize("width", [96, 48, 63])
def test_turning_the_inputs_spares_the_channels_beside_an_outlier(width):
    torch.manual_seed(0)
    linear, inputs = nn.Linear(width, 48, bias=False), torch.randn(2, 50, width)
    inputs[..., 3] += 100
    linear.weight.data[:, 3] = 0
    plain, turned = ((layer(linear)(inputs) - linear(inputs)).norm() for layer in (Int8Linear, RotatedInt8Linear))
    assert turned < 0.8 * plain if width % 2 == 0 else turned < 1.1 * plain


def test_a_row_gives_the_same_bits_in_any_batch():
    layer, inputs = Int8Linear(nn.Linear(64, 48)), torch.randn(40, 64)
    assert torch.equal(layer(inputs)[7:8], layer(inputs[7:8]))


def test_attention_that_reads_its_own_weights_still_runs():
    layer = nn.TransformerDecoderLayer(16, 2, 32).eval()
    inputs = torch.randn(3, 1, 16)
    exact = layer(inputs, inputs)
    quantise(layer)
    assert isinstance(layer.linear1, Int8Linear)
    assert torch.allclose(layer(inputs, inputs), exact, atol=0.05)
