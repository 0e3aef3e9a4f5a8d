"""Which file names are those of videos."""

import logging
import mimetypes
from collections import Counter
from collections.abc import Iterable, Iterator

from videoprose.common.errors import examples

log = logging.getLogger(__name__)

VIDEO_EXTENSIONS = frozenset(
    [
        *("mp4", "m4v", "mov", "qt", "3gp", "3g2", "3gpp", "f4v", "mkv", "webm", "avi", "divx", "asf", "wmv", "wtv"),
        *("flv", "gif", "ogv", "ogm", "rm", "rmvb", "mxf", "dv", "nut", "ivf", "y4m"),
        *("mpg", "mpeg", "mpe", "m1v", "m2v", "vob", "ts", "m2t", "m2ts", "mts", "mod", "tod"),
        *("h264", "h265", "hevc", "264", "265", "dav"),
    ]
)
# What lies beside videos, and the standard library has no type for.
COMPANIONS = frozenset(
    [
        "ass",
        "ssa",
        "jsonl",
        "yaml",
        "yml",
        "md",
        "log",
        "ini",
        "db",
        "xmp",
        "thm",
        "lrv",
        "nfo",
        "npy",
        "xlsx",
        "ods",
        "webp",
    ]
)
# The previews, bins and snapshots of Synology, QNAP, NetApp and Buffalo shares, and of Windows, macOS and Linux.
SYSTEM_FOLDERS = frozenset(
    [
        *("@eadir", "#recycle", "#snapshot", "@sharebin", "@sharesnap", "@synoresource", "@tmp"),
        *("@recycle", "@recently-snapshot", "@transcode", "@__thumb", "network recycle bin", "~snapshot", "trashbox"),
        *("$recycle.bin", "recycler", "system volume information"),
        *("__macosx", "network trash folder", "temporary items", "lost+found"),
    ]
)
# It marks a folder of clips that `export` or `search --clips` cut. Those are taken as input only if they are named.
CLIPS_WORK_FOLDER = ".videoprose-clips"


def strip_video_extension(name: str) -> str:
    stem, _, extension = name.rpartition(".")
    return stem if stem and extension.lower() in VIDEO_EXTENSIONS else name


def videos_among(names: Iterable[str], folder: str) -> Iterator[str]:
    """Files of an unknown kind may be videos too, so the user is told of them."""
    others: Counter[str] = Counter()
    for name in names:
        stem, _, extension = name.rpartition("/")[2].lower().rpartition(".")
        if strip_video_extension(name) != name:
            yield name
        elif stem and extension not in COMPANIONS:
            others[f".{extension}"] += 1
    kinds = mimetypes.MimeTypes().types_map[True]  # Python's own, which are the same on every machine
    if unknown := {each: count for each, count in others.items() if kinds.get(each, "video/").startswith("video/")}:
        way_out = "If they are videos, convert them to MP4."
        log.warning("%d files in %s are left out, as %s. %s", sum(unknown.values()), folder, examples(unknown), way_out)


def is_passed_over(name: str) -> bool:
    """Of a file or a folder: it is hidden, or a system keeps things there that nobody put among their videos."""
    return name.startswith(".") or name.lower() in SYSTEM_FOLDERS
