"""`--splits`: a table of video and split, or the lists of ids that benchmarks publish."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from videoprose.common.errors import UserError
from videoprose.pipeline.inputs.annotations import LEFT_OUT, Annotation, clean, split_in_path
from videoprose.pipeline.inputs.columns import OTHER_NAME
from videoprose.pipeline.inputs.documents import AS_USUAL, Document, Reading, read_document
from videoprose.pipeline.inputs.formats import find_tables, read_rows
from videoprose.pipeline.inputs.rows import Row
from videoprose.pipeline.inputs.tables import SPLIT_NAMES


class Splits(NamedTuple):
    rows: Sequence[Annotation] = ()
    listed: frozenset[str] = frozenset()  # a list is the whole of its split, where a table only moves videos

    def over(self, stated: Mapping[str, set[str]], own: Mapping[str, set[str]]) -> dict[str, set[str]]:
        """Each video's splits, given those that the annotations have `stated` and those of its `own` rows."""
        return {video: splits - self.listed or {LEFT_OUT} for video, splits in stated.items()} | dict(own)


def read_splits(paths: Sequence[Path], reading: Reading = AS_USUAL) -> Splits:
    rows: list[Annotation] = []
    listed: set[str] = set()
    for path in paths:
        document = read_document(path, replace(reading, columns={}))
        if document.json is None and (tables := find_tables(document, ["video", "split"])):
            found = [
                Row(cells["video"], None, cells["split"], line, other_name=cells.get(OTHER_NAME) or None)
                for table in tables.values()
                for line, cells in table.rows()
            ]
        else:
            lists = _lists(document)
            found = [Row(video, None, split) for split, videos in lists.items() for video in videos]
            listed |= lists.keys()
        rows += clean(found, path)
    return Splits(rows, frozenset(listed))


def _lists(document: Document) -> dict[str, Iterable[str]]:
    """By split. Keys that name no split, such as hidden_test, are passed over."""
    data = document.json
    if isinstance(data, dict) and (by_split := [key for key in data if key.lower() in SPLIT_NAMES]):
        if not all(isinstance(data[key], list) for key in by_split):
            raise UserError(f"{document.path} needs a list of ids under each of {', '.join(by_split)}.")
        return {SPLIT_NAMES[key.lower()]: data[key] for key in by_split}
    if (split := split_in_path(Path(document.path.name))) is None:
        raise UserError(
            f"{document.path} has no header with the columns video and split, and its name gives no one split. "
            "Put video,split above the rows, or put train, val or test in the name of a list."
        )
    return {split: _ids(document)}


def _ids(document: Document) -> Iterable[str]:
    if isinstance(document.json, list) and not any(isinstance(each, dict) for each in document.json):
        return document.json
    if document.json is not None or find_tables(document, ["video", "caption"]):
        return dict.fromkeys(row.video for row in read_rows(document)[0])
    if tables := find_tables(document, ["video"]):
        return [cells["video"] for table in tables.values() for _, cells in table.rows()]
    lines = (line.strip().strip('"') for line in document.text.split("\n"))
    return [line for line in lines if line and not line.startswith("#")]
