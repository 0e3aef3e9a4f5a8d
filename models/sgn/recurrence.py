"""An LSTM cell for a loop whose next input depends on its last output, as SGN's does through attention.

Autograd would compute the gradient of the cell's weights at every step, and add them up. Here the steps' inputs are
kept, and one product at the end gives the whole gradient. benchmarks/sgn_backward.py measures what this saves.
"""

from typing import Any

import torch
from torch import Tensor, nn

from videoprose.models.fast_cpu import linear, product_dtype

State = tuple[Tensor, Tensor]  # hidden and cell


class UnrolledLSTM:
    """Call it like `lstm`, exactly `steps` times."""

    def __init__(self, lstm: nn.LSTMCell, steps: int, batch_size: int) -> None:
        # Where the products use bfloat16, the weights are converted once for all steps.
        self._input_weight = lstm.weight_ih.detach().to(product_dtype(batch_size, lstm.weight_ih))
        self._hidden_weight = lstm.weight_hh.detach().to(product_dtype(batch_size, lstm.weight_hh))
        self._inputs: list[Tensor] = []
        self._hiddens: list[Tensor] = []
        bias = (lstm.bias_ih + lstm.bias_hh).expand(steps, batch_size, -1)
        operands = (self._inputs, self._hiddens)
        dtype = self._input_weight.dtype
        self._biases = iter(_WeightGradients.apply(bias, lstm.weight_ih, lstm.weight_hh, operands, dtype))

    def __call__(self, inputs: Tensor, state: State) -> State:
        hidden, cell = state
        self._inputs.append(inputs.detach())
        self._hiddens.append(hidden.detach())
        gates = linear(inputs, self._input_weight) + linear(hidden, self._hidden_weight)
        gates = gates + next(self._biases)
        input_gate, forget_gate, candidate, output_gate = gates.chunk(4, 1)
        cell = forget_gate.sigmoid() * cell + input_gate.sigmoid() * candidate.tanh()
        return output_gate.sigmoid() * cell.tanh(), cell


class _WeightGradients(torch.autograd.Function):
    """Passes the biases on unchanged. Their gradients are the gates', from which the weights' gradients follow."""

    @staticmethod
    def forward(
        context: Any,
        biases: Tensor,
        input_weight: Tensor,
        hidden_weight: Tensor,
        operands: tuple[list[Tensor], list[Tensor]],
        dtype: torch.dtype,
    ) -> Tensor:
        context.operands = operands  # what each weight multiplied, which the steps fill in
        context.dtype = dtype
        return biases.clone()

    @staticmethod
    def backward(context: Any, gates: Tensor) -> tuple[Tensor | None, ...]:
        by_gate = gates.flatten(0, 1).to(context.dtype).T
        to_weights = [(by_gate @ torch.cat(steps).to(context.dtype)).to(gates.dtype) for steps in context.operands]
        return gates, *to_weights, None, None
