"""Which files a program on this machine is still writing."""

import os
import stat
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path


def open_for_writing(paths: Collection[Path]) -> set[Path]:
    """Return those of the files that a process has open for writing.

    Only Linux tells this cheaply, and only of the processes that this user may inspect.
    """
    by_real_path = {Path(os.path.realpath(path)): path for path in paths}
    found = set()
    with suppress(OSError):
        for process in os.scandir("/proc") if paths else ():
            with suppress(OSError):  # it has ended, is someone else's, or is no process
                for link in list(os.scandir(f"{process.path}/fd")) if process.name.isdecimal() else ():
                    with suppress(OSError):  # closed meanwhile
                        path = by_real_path.get(Path(link).readlink())
                        if path and link.stat(follow_symlinks=False).st_mode & stat.S_IWUSR:
                            found.add(path)
    return found
