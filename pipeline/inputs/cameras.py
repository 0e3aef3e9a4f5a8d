"""Which camera made a recording, as far as its path tells."""

import re

from videoprose.pipeline.inputs.clock_names import NameReading

# Folders and prefixes that a recorder, a phone or a person gives to any camera's files.
_GENERIC = re.compile(
    r"record(ing)?s?|clips?|videos?|footage|exports?|dav|mp4|dcim|\d{3}(media|apple|gopro|canon|andro)"
    r"|vid|img|mov|movie|dji|file|no|ev|rec(m|s)?\w\w(_dst)?|(screen|whatsapp)[ _]?(recording|video)",
    re.IGNORECASE,
)
_STARTS_WITH_A_DATE = re.compile(r"(19|20)\d\d($|[-_.]?[01]\d)|\d\d?[-_.]\d\d?[-_.](19|20)\d\d")


def camera_of(path: str, file: str, name: NameReading) -> str:
    """Return the first of these that there is, or "":

    1. the camera that a pattern or Frigate's layout names;
    2. the subfolders that lead to `file`, which is the part of `path` inside the folder that the user gave;
    3. what stands before the time in the file's name;
    4. the folder that the user gave.
    """
    folders = path.split("/")[:-1]
    names = _camera_folders(folders)
    inside = [each for each in names[max(0, len(folders) - file.count("/")) :] if each]
    prefix = name.prefix.strip(" -_.,")
    if _GENERIC.fullmatch(prefix):
        prefix = ""
    nearest = next(filter(None, reversed(names)), "")
    return name.camera or "/".join(inside) or prefix or nearest


def _camera_folders(folders: list[str]) -> list[str]:
    """Return the folders' names, with "" for each that is generic, a date, or a number under a date."""
    names, is_under_a_date = [], False
    for folder in folders:
        if _STARTS_WITH_A_DATE.match(folder):
            is_under_a_date = True
            names.append("")
        elif _GENERIC.fullmatch(folder) or (is_under_a_date and folder.isdecimal()):
            names.append("")
        else:
            names.append(folder)
    return names
