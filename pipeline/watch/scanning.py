"""Noticing files in a watched folder: by the system's notifications, which are quick, and by scans, which miss none.

A network share sends no notifications of what other machines write, so there the scans do it all.
"""

import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import watchfiles

from videoprose.common.video_names import CLIPS_WORK_FOLDER, is_passed_over, strip_video_extension
from videoprose.pipeline.engine.console import status_log
from videoprose.pipeline.inputs.source import UNREADABLE, Folder, file_signature

SECONDS_BETWEEN_SCANS = 1.0
SHARE_OF_TIME_SCANNING = 0.05  # for each kind of scan, so that a large or slow folder is scanned less often
NOTIFICATION_MILLISECONDS = 200  # for which they are gathered

_TEMPORARY_NAME = re.compile(r"\.(tmp|temp|part|partial)\.[^.]+$", re.I)

Look = Callable[[Path, str], None]  # is given a watched folder, and the path below it of a file that may have changed


def is_finished_name(name: str) -> bool:
    """Tell whether a name is a video's, and not one that its writer will replace, such as `a.part.mp4`."""
    return strip_video_extension(name) != name and not _TEMPORARY_NAME.search(name)


def scan_until(stopping: threading.Event, root: Path, look: Look) -> None:
    """Look at every video again and again, and in between at those of the subfolders that have gained or lost a file.

    Says when the folder goes out of reach, and when it is back.
    """
    signatures: dict[str, str] = {}  # of the subfolders, by their prefix
    was_there, pause, next_full_scan = True, 0.0, 0.0
    while not stopping.wait(pause):
        started, is_there = time.monotonic(), _identity(root) is not None
        if was_there and not is_there:
            status_log.warning("%s is out of reach. Waiting for it to come back.", root)
        elif is_there and not was_there:
            status_log.info("%s is back.", root)
        was_there, is_full = is_there, is_there and started >= next_full_scan
        with suppress(OSError):  # it went away in the middle
            for name in all_videos(root, signatures) if is_full else _videos_in_changed_folders(root, signatures):
                if stopping.is_set():
                    return
                look(root, name)
        rest = (time.monotonic() - started) / SHARE_OF_TIME_SCANNING
        if is_full:
            pause, next_full_scan = SECONDS_BETWEEN_SCANS, time.monotonic() + rest
        else:
            pause = max(SECONDS_BETWEEN_SCANS, min(rest, next_full_scan - time.monotonic()))


def all_videos(root: Path, signatures: dict[str, str]) -> Iterator[str]:
    """Yield each video's path below the root, and fill `signatures` with those of the subfolders."""
    signatures.clear()
    for folder, prefix, names in Folder(str(root)).walk():
        signatures[prefix] = file_signature(folder)
        yield from (prefix + name for name in names if is_finished_name(name))


def _videos_in_changed_folders(root: Path, signatures: dict[str, str]) -> Iterator[str]:
    """Yield the videos beside a new file, which changes its folder's time. That spares a slow share a full scan."""
    prefixes = list(signatures)
    while prefixes:
        prefix = prefixes.pop()
        signature = file_signature(root / prefix)
        if signature in (signatures.get(prefix), UNREADABLE) or (
            prefix and (root / prefix / CLIPS_WORK_FOLDER).exists()
        ):
            continue
        signatures[prefix] = signature
        for entry in list(os.scandir(root / prefix)):
            name = prefix + entry.name
            if is_passed_over(entry.name):
                continue
            if entry.is_dir(follow_symlinks=False) and f"{name}/" not in signatures:
                prefixes.append(f"{name}/")
            elif is_finished_name(name) and entry.is_file():
                yield name


def listen_until(stopping: threading.Event, root: Path, look: Look) -> None:
    """Look at each video that the system reports. It listens anew when the folder is replaced, as by a new mount."""
    while not stopping.is_set():
        identity = _identity(root)
        with suppress(OSError, RuntimeError):  # the folder is gone, or the system has no watches left
            if identity:
                _listen(stopping, root, look, identity)
                continue
        stopping.wait(60 if identity else 1)


def _listen(stopping: threading.Event, root: Path, look: Look, identity: tuple[int, int]) -> None:
    real_root = root.resolve()
    for changes in watchfiles.watch(
        real_root,
        watch_filter=lambda _, path: is_finished_name(path),
        debounce=NOTIFICATION_MILLISECONDS,
        stop_event=stopping,
        rust_timeout=1000,
        yield_on_timeout=True,
        force_polling=False,
        ignore_permission_denied=True,
    ):
        for path in sorted({Path(path) for _, path in changes}):
            if _is_plainly_inside(path, real_root):
                look(root, path.relative_to(real_root).as_posix())
        if _identity(root) != identity:
            return


def _is_plainly_inside(path: Path, root: Path) -> bool:
    """Tell whether a scan would find the file under this same name. One behind a link is left to the scans."""
    if not path.is_relative_to(root) or path.is_dir() or Path(os.path.realpath(path.parent)) != path.parent:
        return False
    name = path.relative_to(root)
    is_a_clip = any((root / folder / CLIPS_WORK_FOLDER).exists() for folder in name.parents[:-1])
    return not (is_a_clip or any(map(is_passed_over, name.parts)))


def _identity(root: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = root.stat()
        return status.st_dev, status.st_ino
    return None
