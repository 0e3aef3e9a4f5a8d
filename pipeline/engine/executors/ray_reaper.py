"""Ends the agents of a local Ray whose owner was killed. Left alone, they wait a minute or more for it to answer.

It runs as a script beside Ray. A first byte on its input says that Ray has started, and a second, or the end of the
input, that the owner is done or dead.
"""

import os
import select
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil

LOOK_EVERY_SECONDS = 0.2


@contextmanager
def reaping() -> Iterator[Callable[[], None]]:
    """Gives the function to call once Ray has started."""
    command = [sys.executable, "-P", __file__, str(os.getpid())]
    with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True) as reaper:

        def tell() -> None:
            assert reaper.stdin
            with suppress(OSError):
                reaper.stdin.write(b".")

        try:
            yield tell
        finally:  # in words, since a forked child may hold the pipe open
            tell()
            tell()


def _agents_of(owner: int) -> set[psutil.Process]:
    with suppress(psutil.Error):
        raylets = [child for child in psutil.Process(owner).children() if child.name() == "raylet"]
        return {agent for raylet in raylets for agent in raylet.children()}
    return set()


def _reap(owner: int) -> None:
    agents: set[psutil.Process] = set()
    starting = True
    while starting:
        starting = not select.select([sys.stdin], [], [], LOOK_EVERY_SECONDS)[0]
        agents |= _agents_of(owner)
    for _ in range(2):
        os.read(sys.stdin.fileno(), 1)
    for agent in agents:
        with suppress(psutil.Error):
            agent.kill()  # psutil checks that the id hasn't passed to another process


if __name__ == "__main__":
    _reap(int(sys.argv[1]))
