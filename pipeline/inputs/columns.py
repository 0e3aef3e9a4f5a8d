"""Which column of a table, or field of a record, holds what."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from videoprose.common.errors import examples
from videoprose.pipeline.inputs.addresses import is_address, names_a_video

log = logging.getLogger(__name__)

SAMPLE_ROWS = 200
OTHER_NAME = "other name"  # a second column that names the video, tried when nothing in the first matches

_TIME_UNITS = ("", "time", "s", "sec", "secs", "second", "seconds", "times", "timesec", "timestamp", "ms", "timems")
# For each role, its names from the best to the worst, without spaces, marks or capitals.
COLUMN_NAMES = {
    "video": ("video", "videoid", "videoname", "videofile", "videopath", "filename", "file", "imageid", "id"),
    "caption": ("caption", "captions", "description", "sentence", "paragraph", "text"),
    "split": ("split", "subset"),
    "provenance": ("provenance",),
    "key": ("key",),
    "checked": ("checked",),
    "start": (*(word + unit for word in ("start", "begin") for unit in (*_TIME_UNITS, "frame")), "from"),
    "end": (*(word + unit for word in ("end", "stop") for unit in (*_TIME_UNITS, "frame")), "to"),
    "span": ("timestamp", "timestamps", "segment", "segments", "span"),
    "annotator": ("annotator", "annotatorid", "worker", "workerid"),
    "language": ("captionlanguage", "language", "lang", "languagecode", "locale"),
}
# Names that count where a table has none of the above.
_LIKELY_NAMES = {
    "video": re.compile(r"(video|clip)(file|path|url|uri|id|name|s)*|(file)?path|vid|youtubeid"),
    "caption": re.compile(
        r"(en|english|video|clip|short|long|detailed)?(caption|description|sentence|text|summary|narration|firstanswer)s?"
        r"([a-z]{2}|english|text)?"
    ),
}


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def find_columns(header: Sequence[str], chosen: Mapping[str, str] | None = None) -> dict[str, list[int]]:
    """Find each role's columns by the header alone. One that was `chosen` by name has no fallback."""
    plain = list(map(plain_name, header))
    wanted = {role: plain_name(name) for role, name in (chosen or {}).items()}
    free = [name for name in plain if name not in wanted.values()]
    best = {role: next(iter(_candidates(role, free)), None) for role in COLUMN_NAMES} | wanted
    if not (best["provenance"] and best["key"]):  # only a table of ours has these
        del best["key"], best["checked"]
    if "caption" not in wanted:  # further references
        best |= {name: name for name in free if _is_numbered(name) and name != best["caption"]}
    return {role: [at for at, cell in enumerate(plain) if cell == name] for role, name in best.items() if name in plain}


def choose_columns(header: Sequence[str], rows: Sequence[Sequence[Any]], chosen: Mapping[str, str]) -> dict[str, int]:
    """Pick each role's column. The first `rows` show which column names files, and which is only a counter."""
    columns = {role: places[0] for role, places in find_columns(header, chosen).items()}
    if "video" in chosen:
        return columns

    def holds(at: int, test: Callable[[str], object]) -> bool:
        cells = [str(row[at]).strip() for row in rows if at < len(row) and row[at] not in (None, "")]
        return 2 * sum(map(bool, map(test, cells))) > len(cells)

    plain, named = list(map(plain_name, header)), columns.get("video")
    taken = {at for role, at in columns.items() if role != "video"}
    by_name = [plain.index(name) for name in _candidates("video", plain)]
    files = next((at for at in (*by_name, *range(len(header))) if at not in taken and holds(at, names_a_video)), None)
    counts = named is not None and holds(named, re.compile(r"\d+(\.0)?").fullmatch)
    if files is None and named is not None and counts and plain[named] == "id":
        files = next((at for at in by_name if at != named and not holds(at, is_address)), None)
    if files is None or files == named:
        return columns
    if named is None:
        return columns | {"video": files}
    return columns | ({"video": files, OTHER_NAME: named} if counts else {OTHER_NAME: files})


def say_columns(source: object, header: Sequence[str], columns: Mapping[str, int], chosen: Mapping[str, str]) -> None:
    """Log which columns are used, as a warning where another might have been meant."""
    roles = [role for role in columns if role != OTHER_NAME]
    line = f"{source}: " + ", ".join(f"{role} from {header[columns[role]].strip()!r}" for role in roles)
    unused = {plain_name(name): name.strip() for at, name in enumerate(header) if at not in columns.values()}
    rivals = [unused[name] for name in _candidates("caption", list(unused))]
    if rivals and "caption" not in chosen:
        log.warning("%s. To take the captions from %s, pass --set columns.caption=NAME.", line, examples(rivals))
    else:
        log.info("%s.", line)


def how_to_choose(missing: Sequence[str], chosen: Mapping[str, str]) -> str:
    wrong = [f"columns.{role} is {chosen[role]!r}" for role in missing if role in chosen]
    if wrong:
        return f"{' and '.join(wrong)}, which isn't there. Correct that setting."
    return f"Name the columns with {' '.join(f'--set columns.{role}=NAME' for role in missing)}."


def _candidates(role: str, plain: Sequence[str]) -> list[str]:
    names = [name for name in COLUMN_NAMES[role] if name in plain]
    if role == "caption":
        names += filter(_is_numbered, plain)
    if role in _LIKELY_NAMES:
        likely = [name for name in plain if name not in names and _LIKELY_NAMES[role].fullmatch(name)]
        names += sorted(likely, key=lambda name: not re.search("^en|en$|english", name))
    return names


def _is_numbered(name: str) -> bool:
    return bool(re.fullmatch(r"caption\d+", name))
