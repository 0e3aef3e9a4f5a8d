"""Checking, before any work, that a cluster's nodes share the driver's files. Only paths are sent to workers."""

import glob
import os
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import psutil
import ray
from ray.exceptions import GetTimeoutError, NodeDiedError, RayError, TaskUnschedulableError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from videoprose.common.errors import UserError
from videoprose.pipeline.engine.worker import usable_cores

ANSWER_SECONDS = 120
MOST_PATHS_CHECKED = 20
Finding = TypeVar("Finding")


def check_nodes(reads: Sequence[Path], writes: Sequence[Path]) -> None:
    # An empty mount point exists too, so a folder is checked by a file in it.
    samples = filter(None, map(_a_file_in, [*reads[:MOST_PATHS_CHECKED], *reads[MOST_PATHS_CHECKED:][-3:]]))
    sizes = {str(file): file.stat().st_size for file in samples}
    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].keys() & {"CPU", "GPU"}]
    with ExitStack() as cleanup:
        tokens = []
        for folder in writes:
            folder.mkdir(parents=True, exist_ok=True)
            token = cleanup.enter_context(tempfile.NamedTemporaryFile(dir=folder.absolute(), prefix=".shared-"))
            tokens.append(token.name)
        look = ray.remote(_look).options
        calls = [
            look(num_cpus=0, scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)).remote(
                version("videoprose"), sizes, tokens
            )
            for node in nodes
        ]
        ray.wait(calls, num_returns=len(calls), timeout=ANSWER_SECONDS)
        found = [(node, _problem(call)) for node, call in zip(nodes, calls, strict=True)]
    lines = [f"  {node['NodeManagerHostname']} ({node['NodeManagerAddress']}) {why}" for node, why in found if why]
    if lines:
        raise UserError(
            f"{len(lines)} of the cluster's {len(nodes)} nodes can't be used:\n" + "\n".join(lines[:5]) + "\n"
            "Install the same videoprose on every node, and mount the videos and the output folder at the same paths."
        )


def ask_a_node(question: Callable[[str], Finding], with_gpu: bool) -> Finding:
    """Return `question(device)`, as a node answers it. A GPU node is asked for no cores, as it may offer none."""
    ask: Any = ray.remote(_answer).options(num_cpus=int(not with_gpu), num_gpus=0.01 * with_gpu)
    finding: Finding = ray.get(ask.remote(question, "auto" if with_gpu else "cpu"))
    return finding


def _answer(question: Callable[[str], Finding], device: str) -> Finding:
    """Runs on the node, with all of its cores. Ray would give a task one thread."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(min(usable_cores(), psutil.cpu_count(logical=False) or 1))
    try:
        return question(device)
    finally:
        torch.set_num_threads(before)  # Ray reuses this process


def _a_file_in(path: Path) -> Path | None:
    path = path.absolute()
    files: Iterable[Path]
    if path.is_dir():
        files = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
    else:
        files = map(Path, glob.iglob("*".join(map(glob.escape, str(path).split("{id}")))))  # noqa: PTH207
    return next((file for file in files if file.is_file() and os.access(file, os.R_OK)), None)


def _problem(call: "ray.ObjectRef[str | None]") -> str | None:
    try:
        return ray.get(call, timeout=0.1)
    except (TaskUnschedulableError, NodeDiedError):
        return None  # it has just left the cluster, so it gets no work
    except GetTimeoutError:
        return f"doesn't answer within {ANSWER_SECONDS} s"
    except RayError as error:
        return f"can't run videoprose ({str(error).strip().splitlines()[-1]})"


def _look(driver_version: str, sizes: dict[str, int], tokens: list[str]) -> str | None:
    """Runs on the node."""
    if version("videoprose") != driver_version:
        return f"has videoprose {version('videoprose')}, not {driver_version}"
    for file, size in sizes.items():
        if not os.access(file, os.R_OK) or Path(file).stat().st_size != size:
            return f"doesn't see {file}"
    for token in map(Path, tokens):
        if not token.exists():
            return f"doesn't see {token.parent}"
        if not os.access(token.parent, os.W_OK):
            return f"can't write to {token.parent}"
    return None
