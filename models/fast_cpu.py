"""Linear and dropout layers that train faster on a CPU, under `train.fast_cpu`. Otherwise they equal PyTorch's own.

Autocast is no help on a CPU: oneDNN compiles a kernel for every new shape, and the shapes change with every batch. So
only the linear layers use bfloat16, and their inputs are padded to a few fixed sizes.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, nn

SMALLEST_PRODUCT = 1 << 22  # multiplications; below this, converting the inputs costs more than bfloat16 saves

_fast_dropout = ContextVar("fast dropout", default=False)
_bfloat16 = ContextVar("bfloat16 linear layers", default=False)


@contextmanager
def fast_layers(bfloat16: bool) -> Iterator[None]:
    """Speed up a forward pass on the CPU inside this block. Weights and their gradients stay in float32."""
    dropout_token, bfloat16_token = _fast_dropout.set(True), _bfloat16.set(bfloat16)
    try:
        yield
    finally:
        _fast_dropout.reset(dropout_token)
        _bfloat16.reset(bfloat16_token)


class Dropout(nn.Dropout):
    """`nn.Dropout`, which inside `fast_layers` takes four values' masks from each 64-bit random number.

    The probability is then rounded to a multiple of 1/65,536.
    """

    def forward(self, values: Tensor) -> Tensor:
        if not (self.training and self.p > 0 and _fast_dropout.get()):
            return super().forward(values)
        bits = torch.empty((values.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
        draws = bits.view(torch.int16)[: values.numel()].view(values.shape)
        threshold = min(round(self.p * 2**16), 2**16 - 1) - 2**15
        mask = draws.ge_(threshold).to(values.dtype)
        return (values * mask).mul_(1 / (1 - self.p))


def product_dtype(count: int, weight: Tensor) -> torch.dtype:
    """Return the type in which `linear` multiplies `count` vectors by `weight`, autocast aside."""
    return torch.bfloat16 if _bfloat16.get() and count * weight.numel() >= SMALLEST_PRODUCT else weight.dtype


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Apply `torch.nn.functional.linear`, in bfloat16 where `fast_layers` allows it."""
    if product_dtype(inputs.shape[:-1].numel(), weight) != torch.bfloat16:
        return nn.functional.linear(inputs, weight, bias)
    outputs: Tensor = _PaddedLinear.apply(inputs.reshape(-1, inputs.shape[-1]), weight, bias)
    return outputs.view(*inputs.shape[:-1], -1)


class Linear(nn.Linear):
    """`nn.Linear`, computed by `linear`."""

    def forward(self, inputs: Tensor) -> Tensor:
        return linear(inputs, self.weight, self.bias)


class _PaddedLinear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padded, weight = _padded_bfloat16(inputs), weight.bfloat16()
        context.save_for_backward(padded, weight)
        outputs = (padded @ weight.T)[: len(inputs)].float()
        return outputs if bias is None else outputs.add_(bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
        inputs, weight = context.saved_tensors
        for_inputs, for_weight, for_bias = context.needs_input_grad
        padded = _padded_bfloat16(gradient)
        return (
            (padded @ weight)[: len(gradient)].float() if for_inputs else None,
            (padded.T @ inputs).float() if for_weight else None,
            gradient.sum(0) if for_bias else None,
        )


def _padded_bfloat16(matrix: Tensor) -> Tensor:
    """Return a bfloat16 copy, padded with rows of zeros to one of four sizes between two powers of two."""
    count = len(matrix)
    step = 1 << max(count.bit_length() - 3, 4)
    padded = matrix.new_empty(count + -count % step, matrix.shape[1], dtype=torch.bfloat16)
    padded[:count] = matrix
    padded[count:] = 0
    return padded
