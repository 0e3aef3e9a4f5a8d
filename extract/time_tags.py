"""The tags of a file's metadata that bear on when it was recorded."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the names below are also read where no decoder is loaded
    from av.container import InputContainer

CREATION_TIME, ANDROID = "creation_time", "com.android.version"
TIMES_WITH_OFFSET = ("com.apple.quicktime.creationdate", "date")
WRITER = "writer"  # our own: the names that the program which wrote the file has left in it
LONGEST_TAG = 200


def time_tags(container: "InputContainer") -> dict[str, str]:
    """Return those tags, or none if the file holds no time. No other tag is kept, such as the place."""
    tags: dict[str, str] = {}
    writers = []
    for metadata in (container.metadata, *(stream.metadata for stream in container.streams)):
        for key, value in metadata.items():
            if key.lower() in (CREATION_TIME, ANDROID, *TIMES_WITH_OFFSET):
                tags.setdefault(key.lower(), value[:LONGEST_TAG])
            elif key.lower() in ("encoder", "handler_name"):
                writers.append(value[:LONGEST_TAG])
    if tags.keys() <= {ANDROID}:
        return {}
    return tags | {WRITER: "; ".join(dict.fromkeys(writers[:8]))}
