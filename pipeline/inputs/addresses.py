"""Names that say where a video was, on some server or another disk."""

import re
from urllib.parse import unquote

from videoprose.common.video_names import strip_video_extension

_URL = re.compile(r"[a-z][a-z0-9+.-]+://([^?#]*).*", re.I | re.S)
# How Label Studio serves a local file, and one that was uploaded to it.
_LOCAL_FILE = re.compile(r"(?:\w+://[^/]*)?/data/local-files/?\?d=(.*)", re.S)
_UPLOAD = re.compile(r"(?:\w+://[^/]*)?/data/upload/(?:\d+/)?[0-9a-f]{8}-([^/]+)")


def is_address(name: str) -> bool:
    return bool(_URL.match(name) or re.match(r"[/\\]|[A-Za-z]:[/\\]", name))


def path_in(address: str) -> str:
    found = _LOCAL_FILE.match(address) or _URL.match(address)
    return unquote(found[1]) if found else address


def uploaded_name(address: str) -> str | None:
    """Return an uploaded file's name, without the random prefix that Label Studio adds."""
    found = _UPLOAD.fullmatch(address)
    return unquote(found[1]) if found else None


def as_uploaded(name: str) -> str:
    return re.sub(r"[^-\w.]", "", strip_video_extension(name).strip().replace(" ", "_"))


def names_a_video(name: str) -> bool:
    path = path_in(name)
    return strip_video_extension(path) != path
