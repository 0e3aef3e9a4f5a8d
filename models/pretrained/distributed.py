"""Run a tuning in this process, or in one process for each of this machine's GPUs."""

import os
import sys
import tempfile
from collections.abc import Generator, Iterator
from multiprocessing.queues import SimpleQueue
from pathlib import Path

import torch
import torch.distributed
import torch.multiprocessing
from accelerate.utils import check_cuda_p2p_ib_support

from videoprose.common.errors import UserError, first_line
from videoprose.common.wording import plural
from videoprose.models.pretrained.lora_trainer import LoraJob, LoraTrainer, TrainerState

_LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"


def tune(tuning: LoraJob) -> Generator[TrainerState, None, None]:
    """Fine-tune, yielding as `LoraTrainer.run` does. The result is in the checkpoint."""
    gpus = torch.cuda.device_count() if tuning.device == "cuda" else 1
    processes = tuning.settings.processes or min(gpus, tuning.settings.batch_size)
    if tuning.device == "cuda" and processes > gpus:
        raise UserError(f"train.processes is {processes}, but this machine has {plural(gpus, 'GPU')}. Lower it.")
    try:
        yield from LoraTrainer(tuning).run() if processes == 1 else _in_processes(tuning, processes)
    except torch.multiprocessing.ProcessExitedException as error:
        raise UserError(
            f"Training stopped: {first_line(error)}\nRun the command again to resume from the last checkpoint. If "
            "memory ran out, lower train.batch_size."
        ) from error


def _in_processes(tuning: LoraJob, processes: int) -> Iterator[TrainerState]:
    messages = torch.multiprocessing.get_context("spawn").SimpleQueue()
    threads = max(1, torch.get_num_threads() // processes)
    with tempfile.TemporaryDirectory() as folder:
        arguments = (tuning, processes, threads, Path(folder) / "rendezvous", messages)
        team = torch.multiprocessing.spawn(_take_part, arguments, processes, join=False, daemon=True)
        try:
            ended = False
            while not ended:
                ended = team.join(0.1)
                while not messages.empty():
                    item = messages.get()
                    if isinstance(item, UserError):
                        raise item
                    yield item
        finally:
            for process in team.processes:
                process.kill()


def _take_part(
    rank: int,
    tuning: LoraJob,
    processes: int,
    threads: int,
    rendezvous: Path,
    messages: "SimpleQueue[TrainerState | UserError]",
) -> None:
    """Train as one of several processes. They meet through a file and talk over loopback only."""
    places = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": processes, "LOCAL_WORLD_SIZE": processes}
    os.environ.update({name: str(value) for name, value in places.items()}, OMP_NUM_THREADS=str(threads))
    os.environ.update(GLOO_SOCKET_IFNAME=_LOOPBACK, NCCL_SOCKET_IFNAME=_LOOPBACK, MASTER_ADDR="127.0.0.1")
    if tuning.device == "cuda" and not check_cuda_p2p_ib_support():  # as `accelerate launch` does
        os.environ.update(NCCL_P2P_DISABLE="1", NCCL_IB_DISABLE="1")
    torch.set_num_threads(threads)
    backend = "nccl" if tuning.device == "cuda" else "gloo"
    torch.distributed.init_process_group(backend, rendezvous.as_uri(), world_size=processes, rank=rank)
    try:
        for progress in LoraTrainer(tuning).run():
            if rank == 0:
                messages.put(progress)
    except UserError as error:
        messages.put(error)
    torch.distributed.destroy_process_group()
