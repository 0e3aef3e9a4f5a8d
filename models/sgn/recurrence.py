"""An LSTM cell for a loop whose next input depends on its last output, as attention makes SGN's.

Autograd would make the gradient of the cell's weights afresh at every step, and add them up. Here the steps' inputs are
kept, and one product at the end gives the whole gradient. At the paper's sizes a training step takes 1.21 CPU-seconds
with this, and 1.29 without (benchmarks/sgn_backward.py).
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

State = tuple[Tensor, Tensor]  # hidden and cell


class UnrolledLSTM:
    """Call it like `lstm`, exactly `steps` times."""

    def __init__(self, lstm: nn.LSTMCell, steps: int, rows: int) -> None:
        self._lstm = lstm
        self._inputs: list[Tensor] = []
        self._hiddens: list[Tensor] = []
        bias = (lstm.bias_ih + lstm.bias_hh).expand(steps, rows, -1)
        self._biases = iter(_Gradients.apply(bias, lstm.weight_ih, lstm.weight_hh, self._inputs, self._hiddens))

    def __call__(self, inputs: Tensor, state: State) -> State:
        hidden, cell = state
        self._inputs.append(inputs.detach())
        self._hiddens.append(hidden.detach())
        gates = linear(inputs, self._lstm.weight_ih.detach()) + linear(hidden, self._lstm.weight_hh.detach())
        input_gate, forget_gate, candidate, output_gate = (gates + next(self._biases)).chunk(4, 1)
        cell = forget_gate.sigmoid() * cell + input_gate.sigmoid() * candidate.tanh()
        return output_gate.sigmoid() * cell.tanh(), cell


class _Gradients(torch.autograd.Function):
    """Passes the biases on. Their gradients are the gates', from which those of the weights follow."""

    @staticmethod
    def forward(context: Any, biases: Tensor, _: Tensor, __: Tensor, *seen: list[Tensor]) -> Tensor:
        context.seen = seen  # filled in by the steps
        return biases.clone()

    @staticmethod
    def backward(context: Any, gates: Tensor) -> tuple[Tensor | None, ...]:
        by_gate = gates.flatten(0, 1).T
        return gates, *(by_gate @ torch.cat(seen).to(gates.dtype) for seen in context.seen), None, None
