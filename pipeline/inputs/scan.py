"""Finding video files, and giving each an id."""

import logging
import os
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from videoprose.common.errors import UserError
from videoprose.common.video_names import VIDEO_EXTENSIONS, strip_video_extension

log = logging.getLogger(__name__)

UNREADABLE = "unreadable"


@dataclass(frozen=True)
class VideoFile:
    path: Path
    name: str  # its path inside the folder, with the extension


def stamp(path: Path) -> str:
    """Changes when the file does."""
    try:
        status = path.stat()
    except OSError:
        return UNREADABLE
    return f"{status.st_size}|{status.st_mtime_ns}"


def find_videos(paths: Sequence[Path]) -> dict[str, VideoFile]:
    """By id: the path inside its folder, or a named file's stem. The extension stays only where two would collide."""
    found: dict[Path, str] = {}
    for path in paths:
        if not path.exists():
            raise UserError(f"{path} does not exist. Name a folder of videos.")
        for file, name in _walk(path) if path.is_dir() else [(path, path.name)]:
            found.setdefault(file.absolute(), name)
    if not found:
        kinds = ", ".join(sorted(VIDEO_EXTENSIONS))
        raise UserError(f"There are no videos in {', '.join(map(str, paths))}. These extensions count: {kinds}.")
    # One name in two of the given folders: only more of the path tells them apart.
    uses = Counter(found.values())
    if clashing := [file for file, name in found.items() if uses[name] > 1]:
        shared = os.path.commonpath(clashing)
        found |= {file: file.relative_to(shared).as_posix() for file in clashing}
    stems = {file: _stem(name) for file, name in found.items()}
    uses = Counter([*stems.values(), *(name for file, name in found.items() if name != stems[file])])
    videos = {stems[file] if uses[stems[file]] == 1 else name: VideoFile(file, name) for file, name in found.items()}
    if len(videos) < len(found):
        raise UserError("Some of these videos would share an id. Name one folder that holds them all.")
    return dict(sorted(videos.items()))


def _stem(name: str) -> str:
    return name.removesuffix(Path(name).suffix)


def _walk(root: Path) -> Iterator[tuple[Path, str]]:
    """Follows links, but enters each folder once, by its real name if it has one here. Hidden names are passed over."""
    folders, entered = deque([(root, "")]), set()
    while folders:
        folder, prefix = folders.popleft()
        if (real := folder.resolve()) in entered:
            continue
        entered.add(real)
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            log.warning("Can't look into %s (%s), so its videos are left out.", folder, error.strerror)
            continue
        for entry in entries:
            path = folder / entry.name
            if entry.name.startswith("."):
                continue
            if os.path.isdir(path) if entry.is_symlink() else entry.is_dir():  # noqa: PTH112 - it takes a loop calmly
                if not entry.is_symlink():
                    folders.appendleft((path, f"{prefix}{entry.name}/"))
                elif not root.resolve().is_relative_to(path.resolve()):  # a link upwards leads out of the folder
                    folders.append((path, f"{prefix}{entry.name}/"))
            elif strip_video_extension(entry.name) != entry.name:
                yield path, prefix + entry.name
