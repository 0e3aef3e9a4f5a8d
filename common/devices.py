"""Where tensors are computed."""

import gc
import logging
import re
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from videoprose.common.errors import UsageError, first_line

if TYPE_CHECKING:
    import torch

log = logging.getLogger(__name__)

WAY_OUT = "Update the driver, or install a PyTorch that was built for this driver and GPU"
CONTAINER_MEMORY_LIMIT = Path("/sys/fs/cgroup/memory.max")
TIMING_SECONDS = 0.2  # two of the periods over which a container's share of the CPU is enforced


class Hardware(NamedTuple):
    kind: str  # cpu, cuda or mps
    name: str
    gigabytes: float  # of a GPU's own memory, or else of the machine's
    has_bfloat16: bool  # emulated, it is slower than float32
    has_int8: bool
    threads: int | None = None  # that PyTorch uses, on a CPU: one for each core, unless OMP_NUM_THREADS is set

    @classmethod
    def of(cls, device: str) -> Self:
        import torch

        from videoprose.common.int8 import has_int8_kernels

        kind = choose_device(device).type
        if kind == "cuda":
            card = torch.cuda.get_device_properties()
            return cls(kind, card.name, card.total_memory / 2**30, torch.cuda.is_bf16_supported(False), False)
        cpu = torch.cpu.get_capabilities()
        name = cpu.get("cpu_name") or "CPU"
        if kind == "mps":
            return cls(kind, name, _machine_gigabytes(), torch.backends.mps.is_macos_or_newer(14, 0), False)
        # The fast kernels are oneDNN's, which PyTorch for macOS lacks.
        has_instructions = any(cpu.get(each) for each in ("avx512_bf16", "amx_bf16", "bf16"))
        has_bfloat16 = has_instructions and torch.backends.mkldnn.is_available()
        return cls(kind, name, _machine_gigabytes(), has_bfloat16, has_int8_kernels(), torch.get_num_threads())


def _machine_gigabytes() -> float:
    """Return the machine's memory, or a container's limit where that is lower."""
    import psutil

    limit = CONTAINER_MEMORY_LIMIT.read_text().strip() if CONTAINER_MEMORY_LIMIT.exists() else "max"
    total = psutil.virtual_memory().total
    return (min(total, int(limit)) if limit.isdigit() else total) / 2**30


@cache
def measure_gigaflops(device: str) -> float:
    """Time float32 matrix products, on the clock and with all of PyTorch's threads."""
    import torch

    matrix = torch.ones(1024, 1024, device=choose_device(device))

    def multiply() -> None:
        (matrix @ matrix)[0, 0].item()  # reading the result waits for a GPU

    multiply()  # which starts the threads
    products, started = 0, time.perf_counter()
    while time.perf_counter() - started < TIMING_SECONDS:
        multiply()
        products += 1
    return products * 2 * len(matrix) ** 3 / (time.perf_counter() - started) / 1e9


def free_gpu_memory() -> None:
    """Hand back what PyTorch has cached for tensors that are gone. No other process can use it until then."""
    if "torch" not in sys.modules:
        return
    import torch  # which waits, if another thread is in the middle of importing it

    if torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.empty_cache()


def is_out_of_memory(error: Exception) -> bool:
    """Tell whether memory ran out. cuBLAS, the driver and a CPU each have an error of their own for it."""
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
    """Say why the card is too old, if it is. PyTorch calls a card available even where it has no kernels for it."""
    import torch

    matches = (re.match(r"(?:sm|compute)_(\d+)", arch) for arch in torch.cuda.get_arch_list())
    built_for = [int(match[1]) for match in matches if match]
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
    """Compute on one thread, so that every executor rounds its sums alike."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
