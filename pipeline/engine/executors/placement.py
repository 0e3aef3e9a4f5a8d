"""How many workers a job gets on a set of nodes, and what each reserves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from videoprose.common.errors import UsageError
from videoprose.pipeline.engine.executors.job import Job


@dataclass(frozen=True)
class Placement:
    workers: int
    threads: int  # each worker's, and the CPUs that it reserves
    worker_gpus: float = 0
    worker_bytes: int = 0
    gpu_servers: int = 0  # each on a GPU of its own


def place(job: Job, nodes: Sequence[Mapping[str, float]], chunks: int, workers: int | None, device: str) -> Placement:
    """`nodes` are the resources of each, as Ray counts them."""
    gpus = 0 if device == "cpu" else int(sum(node.get("GPU", 0) for node in nodes))
    if device == "cuda" and not gpus:
        raise UsageError("device is cuda, but no Ray node has a GPU. Check the drivers, or pass --set device=cpu.")
    nodes = [node for node in nodes if node.get("CPU", 0) >= 1]
    chunks = min(chunks, job.most_workers or chunks)
    if gpus and job.make_server is None:
        count = min(workers or gpus, chunks)
        return Placement(count, 1, worker_gpus=0.999 / -(-count // gpus))

    size = int((job.feeder_gigabytes if gpus else job.gigabytes) * 2**30)
    cores = [int(node["CPU"]) for node in nodes] or [1]  # with none yet, asking for one makes an autoscaler add it
    slots = [min(int(node["CPU"]), int(node.get("memory", 0) // size)) for node in nodes]
    if workers or not any(slots):  # the user knows best, and a small machine still gets one worker
        size = 0
    if gpus:
        count = min(workers or max(1, min(sum(slots), sum(cores) - gpus)), chunks)  # a core is left for each server
        return Placement(count, 1, worker_bytes=size, gpu_servers=min(gpus, count))
    count = min(workers or max(1, sum(slots)), chunks)
    return Placement(count, max(1, min(sum(cores) // count, *cores)), worker_bytes=size)
