"""What `small`, `medium` and `large` cost, and the largest that suits a machine. Importing this loads no torch."""

from collections.abc import Callable
from typing import NamedTuple

from videoprose.common.devices import Hardware

SECONDS_PER_SEGMENT = 5  # a default may be expected to take this long
FEW_THREADS = 2  # however fast they are, they must decode and cut the videos too
TRAINING_SLOWDOWN = 3  # a step's forward and backward passes, against captioning
BFLOAT16_SPEEDUP = 2.5  # on a CPU that has it, by benchmarks/vlm_medium.py, rounded down
CUDA_GIGABYTES = 1  # for the driver's context, and for SigLIP or a backbone
SYSTEM_GIGABYTES = 4  # where the model shares the machine's memory: for the system, the decoders and the other models


class Cost(NamedTuple):
    download_gigabytes: float  # of 10⁹ bytes, as the hub counts them
    # The peak of tensors in bfloat16, in GiB, at the default token budget. tests/models/test_sizes.py derives both.
    to_caption: float  # a batch of eight segments
    to_fine_tune: float  # one segment, with ten sentences
    # A segment's seconds in float32, times the machine's `gigaflops`. benchmarks/vlm_medium.py measures medium's, and
    # large's is that in proportion to their parameters.
    gigaflop: float


COSTS = {  # from the largest down. Small is the last resort, so what it needs doesn't matter
    "large": Cost(19.3, 20, 32, 10_000),
    "medium": Cost(4.5, 5, 10.5, 2400),
    "small": Cost(1.0, 0, 0, 0),
}


class SizeChoice(NamedTuple):
    size: str
    reason: str


def choose_size(hardware: Hardware, gigaflops: Callable[[], float], trains: bool) -> SizeChoice:
    """Return the largest size that fits in memory and is quick enough. Any CUDA GPU is taken to be quick enough."""
    if hardware.threads is not None and hardware.threads <= FEW_THREADS:
        return SizeChoice("small", f"a larger one would be slow on {FEW_THREADS} cores or fewer")
    reason = f"the largest of the three, and it fits the {hardware.name}"
    for size in ("large", "medium"):
        needed = gigabytes_needed(size, hardware, trains)
        if needed > hardware.gigabytes:
            reason = f"{size} needs {needed:.0f} GiB of memory, and the {hardware.name} has {hardware.gigabytes:.0f}"
            continue
        seconds = 0 if hardware.kind == "cuda" else expected_seconds(size, hardware, gigaflops(), trains)
        if seconds <= SECONDS_PER_SEGMENT:
            return SizeChoice(size, reason)
        reason = f"{size} would take about {seconds:.0f} s a segment, at this machine's speed just now"
    return SizeChoice("small", reason)


def gigabytes_needed(size: str, hardware: Hardware, trains: bool) -> float:
    cost = COSTS[size]
    tensors = cost.to_fine_tune if trains else cost.to_caption
    if not hardware.has_bfloat16:
        tensors *= 2
    return tensors + (CUDA_GIGABYTES if hardware.kind == "cuda" else SYSTEM_GIGABYTES)


def expected_seconds(size: str, hardware: Hardware, gigaflops: float, trains: bool) -> float:
    """Return the time of one segment, on a device that multiplies float32 matrices at this speed."""
    seconds = COSTS[size].gigaflop / gigaflops
    if hardware.kind == "cpu" and hardware.has_bfloat16:
        seconds /= BFLOAT16_SPEEDUP
    return TRAINING_SLOWDOWN * seconds if trains else seconds
