"""Starting a Ray that talks to this machine alone.

A plain `ray.init()` listens on the machine's outside address and asks the cloud metadata address who hosts it, even
with usage statistics off. Preventing both leans on Ray's internals, which is why its version is capped.
"""

import logging
import os
import secrets
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from videoprose.common.errors import UserError, first_line

log = logging.getLogger(__name__)

OBJECT_STORE_BYTES = 256 << 20  # only paths and small records cross it
LOOPBACK_ONLY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "off",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this is what binds to 127.0.0.1 on Linux too
    "RAY_AUTH_MODE": "token",  # other users of the machine can reach loopback
}


@contextmanager
def local_ray() -> Iterator[None]:
    """A Ray that the calling program has already started, or attached to, is used as it is and left running."""
    before = dict(os.environ)
    os.environ.update(LOOPBACK_ONLY)  # Ray reads some of these on import
    import ray

    if ray.is_initialized():
        _restore(before, *LOOPBACK_ONLY)
        yield
        return
    ray._private.ray_constants.ENABLE_RAY_CLUSTER = False  # in case the calling program imported Ray first
    # In the environment, since workers have another HOME than the one in which Ray would write its token.
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    on_terminate = signal.getsignal(signal.SIGTERM)
    log.info("Starting Ray on this machine")
    with tempfile.TemporaryDirectory(prefix="videoprose-ray-") as home:
        # Ray asks the metadata address only when this file, which its cluster launcher writes, is missing.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        real_home = str(Path.home())
        try:
            os.environ["HOME"] = home
            try:
                ray.init(
                    address="local",
                    include_dashboard=False,
                    object_store_memory=OBJECT_STORE_BYTES,
                    runtime_env={"env_vars": {"HOME": real_home}},
                    log_to_driver=False,
                    logging_level=logging.ERROR,
                )
            except Exception as error:
                raise UserError(f"Ray doesn't start: {first_line(error)}\nTry --executor local.") from error
            finally:
                _restore(before, "HOME")
            yield
        finally:
            ray.shutdown(wait_for_processes=True)
            if threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, on_terminate)


def _restore(before: dict[str, str], *names: str) -> None:
    for name in names:
        if name in before:
            os.environ[name] = before[name]
        else:
            os.environ.pop(name, None)
