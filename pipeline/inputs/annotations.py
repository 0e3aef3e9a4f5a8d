"""Any number of annotation files, as one clean list."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from videoprose.common.errors import UserError
from videoprose.pipeline.inputs.documents import read_document
from videoprose.pipeline.inputs.formats import read_rows
from videoprose.pipeline.inputs.rows import Event, Row
from videoprose.pipeline.inputs.tables import MODEL_LABELLED, SPLIT_NAMES, read_table

MAX_CAPTION_CHARACTERS = 20_000
LEFT_OUT = "none"


class Annotation(NamedTuple):
    video: str
    caption: str | None  # None where only the split is given
    split: str | None
    model_labelled: bool = False
    events: tuple[Event, ...] = ()  # the caption's sentences in time order, where they have times


def read_annotations(paths: Sequence[Path]) -> list[Annotation]:
    annotations: list[Annotation] = []
    distinct = {path.resolve(): path for path in paths}.values()
    for path in distinct:
        if not path.exists():
            raise UserError(f"{path} does not exist. Name a table with the columns video and caption.")
        rows, split_in_file_name = read_rows(read_document(path))
        # A lone table's name says nothing: "captions_test.csv" may well be somebody's first try.
        by_name = (split_in_file_name or len(distinct) > 1) and not any(row.split for row in rows)
        annotations += clean(rows, path, _split_in_name(path) if by_name else None)
    if not any(annotation.caption for annotation in annotations):
        raise UserError(f"There are no captions in {', '.join(map(str, paths))}. Add a row for each video.")
    return annotations


def read_splits(path: Path) -> list[Annotation]:
    document = read_document(path)
    table = read_table(document.text, path, ["video", "split"])
    if table is None:
        raise UserError(f"{path} has no header with the columns video and split. Put video,split above the rows.")
    return list(clean((Row(cells["video"], None, cells["split"], line) for line, cells in table), path))


def clean(rows: Iterable[Row], path: Path, default_split: str | None = None) -> Iterator[Annotation]:
    for row in rows:
        video = row.video.strip() if isinstance(row.video, str) else row.video
        where = f"{path}, line {row.line}" if row.line else f"{path}, video {video!r}"
        if video in (None, "") or isinstance(video, bool) or not isinstance(video, str | int):
            raise UserError(f"{where}: a row names no video, by text or by a whole number. Fill it in, or remove it.")
        split = _split(row.split, where) or default_split
        model_labelled = str(row.provenance).lower().startswith(MODEL_LABELLED)
        events = tuple(event._replace(sentence=_one_line(event.sentence)) for event in row.events)
        for caption in (row.caption or [None]) if isinstance(row.caption, list) else [row.caption]:
            text = _caption(caption, where)
            yield Annotation(str(video), text, split, model_labelled, events if text else ())


def _caption(caption: object, where: str) -> str | None:
    if caption is None:
        return None
    if not isinstance(caption, str):
        raise UserError(f"{where}: the caption is {caption!r:.60}, not text. Put it in quotes.")
    if len(caption) > MAX_CAPTION_CHARACTERS:
        raise UserError(
            f"{where}: the caption has {len(caption):,} characters, past the limit of {MAX_CAPTION_CHARACTERS:,}. "
            "Shorten it, or look for a quote that isn't closed."
        )
    return _one_line(caption) if any(map(str.isalpha, caption)) else None


def _one_line(text: str) -> str:
    return " ".join(text.encode(errors="replace").decode().split())  # JSON can hold half of an emoji


def _split(split: object, where: str) -> str | None:
    name = "" if split is None else str(split).strip().lower()
    if name in ("", LEFT_OUT):
        return name or None
    if name not in SPLIT_NAMES:
        raise UserError(
            f"{where}: the split is {split!r:.60}. Write train, val or test, or none to leave the video out."
        )
    return SPLIT_NAMES[name]


def _split_in_name(path: Path) -> str | None:
    """val_1 and val_2 are both val. A name that holds two splits holds none."""
    named = {SPLIT_NAMES[word] for word in re.findall("[a-z]+", path.stem.lower()) if word in SPLIT_NAMES}
    return named.pop() if len(named) == 1 else None
