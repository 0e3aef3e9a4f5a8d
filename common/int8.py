"""Linear layers in 8-bit integers, for x86 CPUs.

Weights have a scale for each output channel, and activations one for each token. So an outlier blunts only its own
token, and a row's result doesn't depend on what else is in the batch.
"""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

_BLOCK = 32
_ZERO_POINT = 128  # oneDNN's kernels take unsigned activations


def has_int8_kernels() -> bool:
    return bool(torch.cpu.get_capabilities().get("avx2")) and torch.backends.mkldnn.is_available()


def largest_weight() -> int:
    """Return the weights' range. Without VNNI, pairs of products are summed in 16 bits, which 8 bits would overflow."""
    capabilities = torch.cpu.get_capabilities()
    return 127 if capabilities.get("avx512_vnni") or capabilities.get("avx_vnni") else 63


class Int8Linear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight = self._rotated(linear.weight.detach().float())
        self._scales = _largest_in_each(weight) / largest_weight()
        self._zero_points = torch.zeros(len(weight), dtype=torch.long)
        levels = (weight / self._scales[:, None]).round_().to(torch.int16).to(torch.int8)
        self._packed = torch.ops.onednn.qlinear_prepack(levels, None)
        self._bias = None if linear.bias is None else linear.bias.detach().float()

    def forward(self, inputs: Tensor) -> Tensor:
        rows = self._rotated(inputs.reshape(-1, inputs.shape[-1]).float())
        steps = _largest_in_each(rows)[:, None] / 127
        # A cast rounds down. Torch vectorises these two, and not the direct one.
        levels = (rows / steps).add_(_ZERO_POINT + 0.5).to(torch.int16).to(torch.uint8)
        outputs: Tensor = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, _ZERO_POINT, self._packed, self._scales, self._zero_points, None, 1.0, 0, torch.float32,
            "none", [], "",
        )  # fmt: skip
        outputs.mul_(steps)
        if self._bias is not None:
            outputs.add_(self._bias)
        return outputs.view(*inputs.shape[:-1], -1).to(inputs.dtype)

    def _rotated(self, rows: Tensor) -> Tensor:
        return rows


class RotatedInt8Linear(Int8Linear):
    """Inputs and weights are rotated alike, which keeps their product, and spreads an outlier over a block."""

    def _rotated(self, rows: Tensor) -> Tensor:
        rotation = _rotation(math.gcd(rows.shape[1], _BLOCK))
        return (rows.reshape(-1, len(rotation)) @ rotation).view(rows.shape)


def _largest_in_each(rows: Tensor) -> Tensor:
    """Return each row's largest magnitude, without the copy that `abs` would make."""
    return torch.maximum(rows.amax(1), -rows.amin(1)).clamp_(min=1e-12)


@cache
@torch.inference_mode(False)  # since it outlives the call that first wants it
def _rotation(size: int) -> Tensor:
    """Return a Hadamard matrix with fixed random signs, without which the inputs' mean would gather in one channel."""
    hadamard = torch.ones(1, 1)
    while len(hadamard) < size:
        hadamard = torch.kron(torch.tensor([[1.0, 1], [1, -1]]), hadamard) / math.sqrt(2)
    return hadamard * torch.from_numpy(np.random.RandomState(0).choice([-1, 1], (size, 1)))


def quantise(module: nn.Module, layer: type[Int8Linear] = Int8Linear) -> None:
    """Replace the linear layers inside it. Other CPUs, such as Apple's, keep their floating-point kernels."""
    if not has_int8_kernels():
        return
    for parent in list(module.modules()):
        for name, child in parent.named_children():
            if type(child) is nn.Linear:  # a subclass's owner may read its weights directly
                setattr(parent, name, layer(child))
