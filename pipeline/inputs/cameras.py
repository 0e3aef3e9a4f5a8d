"""Which camera made a recording, as far as its path tells."""

import re

from videoprose.pipeline.inputs.clock_names import NameReading

# Folders and prefixes that a recorder, a phone or a person gives to any camera's files.
_GENERIC = re.compile(
    r"record(ing)?s?|clips?|videos?|footage|exports?|dav|mp4|dcim|\d{3}(media|apple|gopro|canon|andro)"
    r"|cam(era)?s|(my|raw)_videos|(down|up)loads|desktop|documents|movies|te?mp"
    r"|vid|img|mov|movie|dji|file|no|ev|rec(m|s)?\w\w(_dst)?|(screen|whatsapp)[ _]?(recording|video)",
    re.IGNORECASE,
)
_STARTS_WITH_A_DATE = re.compile(r"(19|20)\d\d($|[-_.]?[01]\d)|\d\d?[-_.]\d\d?[-_.](19|20)\d\d")


def camera_of(path: str, file: str, name: NameReading) -> str:
    """Return the first of these that there is, or "":

    1. the camera that a pattern or Frigate's layout names;
    2. the subfolders that lead to `file`, which is the part of `path` inside the folder that the user gave;
    3. what stands before the time in the file's name;
    4. the folder that the user gave, or if that is a date, the one above.

    Dates, and generic names such as DCIM or VID, name no camera.
    """
    folders = path.split("/")[:-1]
    names = _camera_folders(folders)
    inside = [each for each in names[max(0, len(folders) - file.count("/")) :] if each]
    prefix = name.prefix.strip(" -_.,")
    if _GENERIC.fullmatch(prefix):
        prefix = ""
    given = next((each for each in reversed(names[: len(folders) - file.count("/")]) if each is not None), "")
    return name.camera or "/".join(inside) or prefix or given


def _camera_folders(folders: list[str]) -> list[str | None]:
    """Return the folders' names, with None for a part of a date or a number under one, and "" for a generic name."""
    names: list[str | None] = []
    is_under_a_date = False
    for folder in folders:
        if _STARTS_WITH_A_DATE.match(folder) or (is_under_a_date and folder.isdecimal()):
            is_under_a_date = True
            names.append(None)
        elif _GENERIC.fullmatch(folder):
            names.append("")
        else:
            names.append(folder)
    return names
