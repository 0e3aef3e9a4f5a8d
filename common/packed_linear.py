"""Linear layers for inference on x86 CPUs, whose weights are laid out for oneDNN once and not on every call."""

import torch
from torch import Tensor, nn

_USUAL_ROWS = 64  # a hint by which oneDNN chooses the layout


class PackedLinear(nn.Module):
    def __init__(self, linear: nn.Linear, dtype: torch.dtype, output_dtype: torch.dtype) -> None:
        """Weights and inputs are rounded to `dtype`. Their products are summed in float32."""
        super().__init__()
        self._packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach().to(dtype), _USUAL_ROWS)
        self._bias = None if linear.bias is None else linear.bias.detach().to(dtype)
        self._output_dtype = output_dtype

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = torch.ops.mkldnn._linear_pointwise(
            inputs.to(self._packed.dtype), self._packed, self._bias, "none", [], ""
        )
        return outputs.to(self._output_dtype)


def pack_in_bfloat16(module: nn.Module, output_dtype: torch.dtype) -> None:
    """Replace the linear layers inside a module. Its norms and residual sums stay in float32."""
    for parent in list(module.modules()):
        for name, child in parent.named_children():
            if type(child) is nn.Linear:  # a subclass's owner may read its weights directly
                setattr(parent, name, PackedLinear(child, torch.bfloat16, output_dtype))
