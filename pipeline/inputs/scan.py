"""Finding videos in their sources, and giving each an id."""

import logging
import os
import posixpath
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from videoprose.common.errors import UserError, examples
from videoprose.common.files import read_text
from videoprose.common.video_names import SYSTEM_FOLDERS, VIDEO_EXTENSIONS
from videoprose.pipeline.inputs.source import USERS_CACHE, Cache, Source
from videoprose.pipeline.inputs.sources import is_url, source_at
from videoprose.pipeline.inputs.video import Video

log = logging.getLogger(__name__)


def find_videos(addresses: Sequence[str | Path], cache: Cache = USERS_CACHE) -> dict[str, Video]:
    """Find the videos at these addresses.

    By id: the path inside its folder, or a named file's stem. The extension stays only where two would collide.
    """
    if not addresses:
        raise UserError("No video was named. Name a video, or a folder of them.")
    found: dict[str, tuple[Source, str]] = {}  # by address
    folders: dict[str, Source] = {}  # files of one folder share its listing
    for address in _outside_system_folders(addresses):
        source = source_at(address, cache)
        if not source.exists():
            raise UserError(f"{address} does not exist. Name a folder of videos.")
        if source.is_file():
            folder, _, name = source.root.rpartition("/")
            source, names = folders.setdefault(folder, replace(source, root=folder)), [name]
        else:
            names = list(source.names())
        for name in names:
            found.setdefault(source.address(name), (source, name))
    if not found:
        kinds = ", ".join(sorted(VIDEO_EXTENSIONS))
        raise UserError(
            f"There are no videos in {', '.join(map(str, addresses))}. These extensions are recognized: {kinds}."
        )
    # One name in two of the given folders: only more of the path tells them apart.
    uses = Counter(name for _, name in found.values())
    clashing = [address for address, (_, name) in found.items() if uses[name] > 1]
    shared, labels = _shared_folder(clashing), {address: name for address, (_, name) in found.items()}
    for address in clashing:
        labels[address] = address[len(shared) :].split("://")[-1].lstrip("/")
        if not found[address][0].is_remote:  # its name in its source, which the manifest and the table show
            found[address] = replace(found[address][0], root=shared), labels[address]
    stems = {label: posixpath.splitext(label)[0] for label in labels.values()}
    uses = Counter([*stems.values(), *(label for label, stem in stems.items() if label != stem)])
    ids = {address: stems[label] if uses[stems[label]] == 1 else label for address, label in labels.items()}
    videos = {ids[each]: Video(ids[each], file=name, source=source) for each, (source, name) in found.items()}
    if len(videos) < len(found):
        raise UserError("Some of these videos would share an id. Name one folder that holds them all.")
    return dict(sorted(videos.items()))


def read_list(path: Path) -> list[str]:
    """Read a path or an address from each line. Paths are relative to the list."""
    lines = (line.strip() for line in read_text(path).split("\n"))
    named = [line[1:-1] if line[0] == line[-1] == '"' else line for line in lines if line and not line.startswith("#")]
    if not named:
        raise UserError(f"{path} lists no videos. Put a path or an address on each line.")
    return [line if is_url(line) else str(path.parent / os.path.expanduser(line)) for line in named]  # noqa: PTH111


def _outside_system_folders(addresses: Sequence[str | Path]) -> Sequence[str | Path]:
    """Drop the system folders that a pattern such as `share/*` names, unless nothing else is named."""
    inside = dict.fromkeys(each for each in addresses if SYSTEM_FOLDERS & set(str(each).lower().split("/")))
    if not inside or inside.keys() == set(addresses):
        return addresses
    log.warning("Skipping system folders of previews, deleted files or snapshots: %s", examples(inside))
    return [each for each in addresses if each not in inside]


def _shared_folder(addresses: Sequence[str]) -> str:
    columns = zip(*(address.split("/")[:-1] for address in addresses), strict=False)
    return "/".join(parts[0] for parts in takewhile(lambda parts: len(set(parts)) == 1, columns))
