"""Where tensors are computed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from videoprose.common.errors import UsageError

if TYPE_CHECKING:
    import torch


def choose_device(name: str) -> "torch.device":
    import torch

    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if name == "cuda" and not torch.cuda.is_available():
        raise UsageError("device is cuda, but PyTorch finds no CUDA GPU. Check the driver, or pass --set device=cpu.")
    return torch.device(name)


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
