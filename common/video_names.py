"""Which file names are those of videos."""

VIDEO_EXTENSIONS = frozenset(
    [
        "3g2",
        "3gp",
        "asf",
        "avi",
        "divx",
        "dv",
        "f4v",
        "flv",
        "gif",
        "h264",
        "h265",
        "hevc",
        "m2t",
        "m2ts",
        "m2v",
        "m4v",
        "mkv",
        "mod",
        "mov",
        "mp4",
        "mpe",
        "mpeg",
        "mpg",
        "mts",
        "mxf",
        "ogv",
        "qt",
        "rm",
        "rmvb",
        "tod",
        "ts",
        "vob",
        "webm",
        "wmv",
        "y4m",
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


def strip_video_extension(name: str) -> str:
    stem, _, extension = name.rpartition(".")
    return stem if stem and extension.lower() in VIDEO_EXTENSIONS else name


def is_passed_over(name: str) -> bool:
    """Of a file or a folder: it is hidden, or a system keeps things there that nobody put among their videos."""
    return name.startswith(".") or name.lower() in SYSTEM_FOLDERS
