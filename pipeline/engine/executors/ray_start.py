"""Starting a Ray that talks to this machine alone, or attaching to the user's cluster.

A plain `ray.init()` listens on the machine's outside address and asks the cloud metadata address who hosts it, even
with usage statistics off. Preventing both leans on Ray's internals, which is why its version is capped.
"""

import logging
import os
import secrets
import shutil
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from videoprose.common.errors import UsageError, UserError, first_line
from videoprose.pipeline.engine.executors.ray_reaper import reaping
from videoprose.pipeline.engine.worker import usable_cores

log = logging.getLogger(__name__)

OBJECT_STORE_BYTES_PER_CORE = 64 << 20  # for the frames that a worker has on their way to a GPU
MOST_OBJECT_BYTES = 1 << 30  # where shared memory is smaller than that, as in a container, and the store is a file
OBJECT_STORE_SHARE = 0.3  # of the free memory; Ray's own default
SHARED_MEMORY = Path("/dev/shm")
QUIET: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR}
LOOPBACK_ONLY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "off",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this is what binds to 127.0.0.1 on Linux too
    "RAY_AUTH_MODE": "token",  # other users of the machine can reach loopback
}


@contextmanager
def local_ray() -> Iterator[None]:
    """Run Ray on this machine for a `with` block. If the calling program has one running, that is used instead."""
    if _is_running():
        yield
        return
    log.info("Starting Ray on this machine")
    real_home = str(Path.home())
    with reaping() as has_started, _shut_down_afterwards():
        with loopback_only():
            import ray

            try:
                ray.init(
                    address="local",
                    num_cpus=usable_cores(),
                    include_dashboard=False,
                    object_store_memory=object_store_bytes(usable_cores(), *_free_memory()),
                    runtime_env={"env_vars": {"HOME": real_home}},
                    **QUIET,
                )
            except Exception as error:
                raise UserError(f"Ray doesn't start: {first_line(error)}\nTry --executor local.") from error
        has_started()
        yield


def object_store_bytes(cores: int, memory: int, shared_memory: int) -> int:
    """Room for every worker, as far as the machine has it. Ray refuses to start with more."""
    room = max(MOST_OBJECT_BYTES, int(min(OBJECT_STORE_SHARE * memory, 0.9 * shared_memory)))
    return min(OBJECT_STORE_BYTES_PER_CORE * max(4, cores), room)


def _free_memory() -> tuple[int, int]:
    """Return the free bytes of memory, within a container's limit, and the free bytes of shared memory."""
    from ray._private.utils import estimate_available_memory

    return estimate_available_memory(), shutil.disk_usage(SHARED_MEMORY).free if SHARED_MEMORY.is_dir() else 0


@contextmanager
def loopback_only() -> Iterator[None]:
    """Set the environment that keeps Ray on loopback. All but HOME stays set afterwards, since Ray reads it again."""
    os.environ.update(LOOPBACK_ONLY)  # Ray reads some of these on import
    # In the environment, since workers have another HOME than the one in which Ray would write its token.
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    import ray

    ray._private.ray_constants.ENABLE_RAY_CLUSTER = False  # in case the calling program imported Ray first
    real_home = os.environ.get("HOME")
    os.environ["HOME"] = _launcher_home().name
    try:
        yield
    finally:
        if real_home is None:
            del os.environ["HOME"]
        else:
            os.environ["HOME"] = real_home


@cache
def _launcher_home() -> "tempfile.TemporaryDirectory[str]":
    """Ray asks the metadata address only when this file, which its cluster launcher writes, is missing."""
    home = tempfile.TemporaryDirectory(prefix="videoprose-ray-")  # removed at exit: Ray looks some time after starting
    Path(home.name, "ray_bootstrap_config.yaml").write_text("{}")
    return home


@contextmanager
def attached_ray(address: str) -> Iterator[None]:
    """Connect to the user's own cluster for a `with` block, without changing its settings."""
    if _is_running():
        yield
        return
    way_out = "Run this command on one of the cluster's nodes, with the address that `ray start --head` printed."
    if address != "auto":
        host, _, port = address.rpartition(":")
        if "/" in host or not host or not port.isdecimal() or int(port) > 65535:
            raise UsageError(f"ray_address is {address!r}, but it should be HOST:PORT or auto. {way_out}")
        try:
            socket.create_connection((host.strip("[]"), int(port)), 10).close()  # Ray would retry for minutes
        except OSError as error:
            raise UserError(f"No Ray cluster answers at {address} ({error}). {way_out}") from error
    import ray

    log.info("Attaching to the Ray cluster at %s", address)
    with _shut_down_afterwards():
        try:
            ray.init(address=address, **QUIET)
        except Exception as error:
            raise UserError(f"Can't attach to the Ray cluster at {address}: {first_line(error)}\n{way_out}") from error
        yield


def _is_running() -> bool:
    return "ray" in sys.modules and bool(sys.modules["ray"].is_initialized())


@contextmanager
def _shut_down_afterwards() -> Iterator[None]:
    """Ends what `ray.init` started. A cluster that it only attached to goes on."""
    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        import ray

        ray.shutdown(wait_for_processes=True)
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)
