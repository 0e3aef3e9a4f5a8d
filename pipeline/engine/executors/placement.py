"""How many Ray workers an operation gets on a set of nodes, and what each reserves."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from videoprose.common.errors import UsageError
from videoprose.pipeline.engine.op import Needs


@dataclass(frozen=True)
class Placement:
    workers: int
    threads: int  # each worker's, and the CPUs that it reserves
    worker_gpus: float = 0
    worker_bytes: int = 0
    gpu_servers: int = 0  # actors that each own a GPU, and run the shared models

    def covers(self, other: "Placement", needs: Needs) -> bool:
        """Whether workers that were placed like this can run an operation that was given the `other` placement."""
        if self.workers < other.workers:
            return False
        if needs.model is None:
            return True
        has_same_gpus = self.worker_gpus == other.worker_gpus and bool(self.gpu_servers) == bool(other.gpu_servers)
        return has_same_gpus and self.worker_bytes >= other.worker_bytes


def place(
    needs: Needs, nodes: Sequence[Mapping[str, float]], chunks: int, workers: int | None, device: str
) -> Placement:
    """Decide the placement. `nodes` are the resources of each, as Ray counts them, and `workers` is the setting."""
    gpus = 0 if device == "cpu" else int(sum(node.get("GPU", 0) for node in nodes))
    if device == "cuda" and not gpus:
        raise UsageError("device is cuda, but no Ray node has a GPU. Check the drivers, or pass --set device=cpu.")
    most = min(chunks, needs.io_threads) if needs.is_paid and needs.io_threads else chunks
    if gpus and needs.gpu != "shared":
        count = min(workers or gpus, most)
        return Placement(count, 1, worker_gpus=0.999 / math.ceil(count / gpus))

    gigabytes = needs.feeder_gigabytes if gpus else needs.gigabytes
    size = int((gigabytes() if callable(gigabytes) else gigabytes) * 2**30)
    nodes = [node for node in nodes if node.get("CPU", 0) >= 1]
    cores = [int(node["CPU"]) for node in nodes] or [1]  # with none yet, asking for one makes an autoscaler add it
    slots = [min(int(node["CPU"]), int(node.get("memory", 0) // size)) for node in nodes]
    if workers or not any(slots):  # the user knows best, and a small machine still gets one worker
        size = 0
    if gpus:
        count = min(workers or max(1, min(sum(slots), sum(cores) - gpus)), most)  # a core is left for each server
        return Placement(count, 1, worker_bytes=size, gpu_servers=min(gpus, count))
    count = min(workers or max(1, sum(slots)), most)
    return Placement(count, max(1, min(sum(cores) // count, *cores)), worker_bytes=size)
