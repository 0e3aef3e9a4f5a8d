"""Which file names are those of videos."""

import logging
import mimetypes
import posixpath
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from videoprose.common.errors import examples
from videoprose.common.wording import plural

log = logging.getLogger(__name__)

VIDEO_EXTENSIONS = frozenset(
    [
        *("mp4", "m4v", "mov", "qt", "3gp", "3g2", "3gpp", "f4v", "mkv", "webm", "avi", "divx", "asf", "wmv", "wtv"),
        *("flv", "gif", "ogv", "ogm", "rm", "rmvb", "mxf", "dv", "nut", "ivf", "y4m"),
        *("mpg", "mpeg", "mpe", "m1v", "m2v", "vob", "vro", "ts", "m2t", "m2ts", "mts", "mod", "tod"),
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
WORK_FOLDER = ".videoprose"  # inside a folder of captions
# It marks a folder of clips that `export` or `search --clips` cut. Those are taken as input only if they are named.
CLIPS_WORK_FOLDER = ".videoprose-clips"
MOST_NAMED = 20  # skipped files of one extension
GENERIC_TYPE = "application/octet-stream"
UNCLEAR_TYPES = (GENERIC_TYPE, "audio/ogg", "application/ogg")  # of extensions that videos have too
# The first bytes of MP4, Matroska, AVI, MPEG-PS, MPEG-TS, FLV, ASF, and Ogg with Theora.
_CONTAINER_START = re.compile(
    rb".{4}ftyp|\x1a\x45\xdf\xa3|RIFF.{4}AVI |\0\0\x01\xba|(?:G.{187}){3}G|FLV\x01|\x30\x26\xb2\x75|OggS.*\x80theora",
    re.S,
)


def strip_video_extension(name: str) -> str:
    stem, _, extension = name.rpartition(".")
    return stem if stem and extension.lower() in VIDEO_EXTENSIONS else name


def videos_among(names: Iterable[str], folder: str, is_local: bool = False) -> Iterator[str]:
    """Yield the names that are videos', and warn of the other files that may hold video.

    Those are the files of an unknown kind and, in a local folder, any whose first bytes are a video container's.
    """
    kinds = mimetypes.MimeTypes().types_map[True]  # Python's own, which are the same on every machine
    skipped: dict[str, list[str]] = {}  # by extension
    for name in names:
        if strip_video_extension(name) != name:
            yield name
            continue
        extension = posixpath.splitext(name)[1].lower()
        if extension[1:] in COMPANIONS:
            continue
        kind = kinds.get(extension, "video/") if extension else GENERIC_TYPE
        if kind.startswith("video/") or (is_local and kind in UNCLEAR_TYPES and _starts_like_video(Path(folder, name))):
            skipped.setdefault(extension, []).append(name)
    for files in skipped.values():
        log.warning(
            "%s left out of %s: %s. If they are videos, name them one by one, or convert them to MP4.",
            *(plural(len(files), "file is", "files are"), folder, examples(files, MOST_NAMED)),
        )


def _starts_like_video(path: Path) -> bool:
    try:
        if not path.is_file():  # reading a pipe would wait for ever
            return False
        with path.open("rb") as file:
            return bool(_CONTAINER_START.match(file.read(600)))
    except OSError:
        return False


def is_passed_over(name: str) -> bool:
    """Tell whether a file or folder is hidden or belongs to the system, and so is not searched for videos."""
    return name.startswith(".") or name.lower() in SYSTEM_FOLDERS
