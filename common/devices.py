"""Where tensors are computed."""

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, NamedTuple, Self

from videoprose.common.errors import UsageError, first_line

if TYPE_CHECKING:
    import torch

log = logging.getLogger(__name__)

WAY_OUT = "Update the driver, or install a PyTorch that was built for this one and this card"


class Hardware(NamedTuple):
    kind: str  # cpu, cuda or mps
    name: str
    gigabytes: float  # of a GPU's own memory, or else of the machine's
    has_bfloat16: bool  # emulated, it is slower than float32
    has_int8: bool

    @classmethod
    def of(cls, device: str) -> Self:
        import psutil
        import torch

        from videoprose.common.int8 import has_int8_kernels

        if (kind := choose_device(device).type) == "cuda":
            card = torch.cuda.get_device_properties()
            return cls(kind, card.name, card.total_memory / 2**30, torch.cuda.is_bf16_supported(False), False)
        cpu, memory = torch.cpu.get_capabilities(), psutil.virtual_memory().total / 2**30
        return cls(
            kind, cpu.get("cpu_name", ""), memory, bool(cpu.get("avx512_bf16")), kind == "cpu" and has_int8_kernels()
        )


def is_out_of_memory(error: Exception) -> bool:
    """cuBLAS, the driver and a CPU allocate apart from PyTorch's allocator, and have errors of their own."""
    signs = ("ALLOC_FAILED", "out of memory", "can't allocate memory")
    return type(error).__name__ == "OutOfMemoryError" or any(sign in str(error) for sign in signs)


def choose_device(name: str) -> "torch.device":
    import torch

    if name == "mps" and not torch.backends.mps.is_available():
        raise UsageError("device is mps, but PyTorch finds no Apple GPU. Pass --set device=cpu.")
    if name not in ("auto", "cuda"):
        return torch.device(name)
    with warnings.catch_warnings(record=True) as complaints:  # PyTorch's only way of saying that the driver is too old
        warnings.simplefilter("always")
        is_there = torch.cuda.is_available()
        obstacle = _too_old() if is_there else next((first_line(Warning(each.message)) for each in complaints), None)
    if is_there and not obstacle:
        return torch.device("cuda")
    if name == "cuda":
        cause = f"can't use the GPU ({obstacle}). {WAY_OUT}" if obstacle else "finds no CUDA GPU. Check the driver"
        raise UsageError(f"device is cuda, but PyTorch {cause}, or pass --set device=cpu.")
    if obstacle:
        _warn_once(obstacle)
    return torch.device("cpu")


def _too_old() -> str | None:
    """PyTorch calls a card available even where it has no kernels for it."""
    import torch

    built_for = [
        int(found[1]) for arch in torch.cuda.get_arch_list() if (found := re.match(r"(?:sm|compute)_(\d+)", arch))
    ]
    try:
        major, minor = torch.cuda.get_device_capability()
    except RuntimeError as error:
        return first_line(error)
    if 10 * major + minor >= min(built_for, default=0):
        return None
    return f"it has compute capability {major}.{minor}, and this PyTorch needs {min(built_for) / 10} or later"


@cache
def _warn_once(obstacle: str) -> None:
    log.warning("Running on the CPU, since PyTorch can't use the GPU (%s). %s.", obstacle, WAY_OUT)


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Sums are rounded differently on different numbers of threads. On one, every executor gets the same bits."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
