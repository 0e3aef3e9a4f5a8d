"""`--splits`: a table of video and split, or the lists of ids that benchmarks publish."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from videoprose.common.errors import UserError, examples
from videoprose.pipeline.inputs.annotations import LEFT_OUT, Annotation, clean, split_in_path
from videoprose.pipeline.inputs.columns import OTHER_NAME, find_columns
from videoprose.pipeline.inputs.documents import AS_USUAL, Document, Reading, read_document
from videoprose.pipeline.inputs.formats import find_tables, read_rows
from videoprose.pipeline.inputs.rows import Row
from videoprose.pipeline.inputs.tables import SPLIT_NAMES

log = logging.getLogger(__name__)


class Splits(NamedTuple):
    rows: Sequence[Annotation] = ()
    listed: frozenset[str] = frozenset()  # a list is the whole of its split, where a table only moves videos

    def over(self, stated: Mapping[str, set[str]], own: Mapping[str, set[str]]) -> dict[str, set[str]]:
        """Return each video's splits, given those that the annotations have `stated` and those of its `own` rows."""
        return {video: splits - self.listed or {LEFT_OUT} for video, splits in stated.items()} | dict(own)


def read_splits(paths: Sequence[Path], reading: Reading = AS_USUAL) -> Splits:
    rows: list[Annotation] = []
    listed: set[str] = set()
    for path in paths:
        document = read_document(path, replace(reading, columns={}))
        in_lists = _by_split(document)
        listed |= {str(row.split) for row in in_lists}
        found = in_lists or list(_rows(document))
        if not found:
            raise UserError(f"{path} names no videos. Add them, or leave the file out.")
        if not any(row.split for row in found):
            split = _split_of_list(path)
            listed.add(split)
            found = [row._replace(split=split) for row in found]
        rows += clean(found, path)
    return Splits(rows, frozenset(listed))


def _by_split(document: Document) -> list[Row]:
    """Return the rows of JSON that has a list under each split's name, or none for any other file."""
    data = document.json if isinstance(document.json, dict) else {}
    lists = {key: videos for key, videos in data.items() if key.lower() in SPLIT_NAMES}
    if not all(isinstance(videos, list) for videos in lists.values()):
        raise UserError(f"{document.path} needs a list of ids under each of {', '.join(lists)}.")
    others = [key for key in data if key not in lists]
    if lists and others:
        log.warning("%s: %s name no split, and are ignored.", document.path, examples(others))
    return [Row(video, None, SPLIT_NAMES[key.lower()]) for key, videos in lists.items() for video in videos]


def _rows(document: Document) -> Iterable[Row]:
    """Return a row for each video that a file names, with its split if the file has those."""
    data = document.json
    if isinstance(data, list) and not any(isinstance(each, dict) for each in data):
        return (Row(video, None) for video in data)
    if isinstance(data, list) and all(isinstance(each, dict) for each in data):
        columns = find_columns(list(data[0]))
        if "video" in columns and "caption" not in columns:
            keys = {role: list(data[0])[places[0]] for role, places in columns.items()}
            return (Row(each.get(keys["video"]), None, each.get(keys.get("split"))) for each in data)
    tables = find_tables(document, ["video", "split"]) if data is None else {}
    if tables:
        return (
            Row(cells["video"], None, cells["split"], line, other_name=cells.get(OTHER_NAME) or None)
            for table in tables.values()
            for line, cells in table.rows()
        )
    if data is not None or find_tables(document, ["video", "caption"]):
        return (Row(row.video, None, row.split) for row in read_rows(document)[0])
    lines = [[cell.strip(' "') for cell in re.split("[,;\t]", line)] for line in document.text.split("\n")]
    if any(cell.lower() in SPLIT_NAMES for _, *others in lines for cell in others):
        raise _no_header(document.path)
    tables = find_tables(document, ["video"])
    if tables:
        return (Row(cells["video"], None, None, line) for table in tables.values() for line, cells in table.rows())
    return (Row(video, None) for video, *_ in lines if video and not video.startswith("#"))


def _split_of_list(path: Path) -> str:
    split = split_in_path(Path(path.name))
    if split is None:
        raise _no_header(path, ", or put one of train, val and test in the name of a list")
    return split


def _no_header(path: Path, alternative: str = "") -> UserError:
    return UserError(
        f"{path} has no header with the columns video and split. Put video,split above the rows{alternative}."
    )
