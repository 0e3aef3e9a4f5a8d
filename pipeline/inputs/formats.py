"""The annotation formats, recognised by their content. A new one is a reader and a line in `JSON_FORMATS`."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

from videoprose.common.errors import UserError
from videoprose.pipeline.inputs.documents import Document
from videoprose.pipeline.inputs.rows import Row, timed_row
from videoprose.pipeline.inputs.rows import as_paragraph as as_paragraph  # released under this module
from videoprose.pipeline.inputs.tables import MODEL_LABELLED, find_columns, read_table


class Format(NamedTuple):
    name: str
    fits: Callable[[Any], bool]
    read: Callable[[Any], Iterable[Row]]
    split_in_file_name: bool = False


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _captions(cells: Mapping[str, Any]) -> list[Any]:
    return [text for column, value in cells.items() if column.startswith("caption") for text in _listed(value)]


def _activitynet(data: Any) -> Iterator[Row]:
    for video, entry in data.items():
        yield timed_row(video, _listed(entry["sentences"]), entry.get("timestamps"))


def _youcook2(data: Any) -> Iterator[Row]:
    for video, entry in data["database"].items():
        events = entry.get("annotations") or []  # the test subset has none
        row = timed_row(video, [each.get("sentence", "") for each in events], [each["segment"] for each in events])
        yield row._replace(split=entry.get("subset"))


def _msrvtt(data: Any) -> Iterator[Row]:
    yield from (Row(video["video_id"], None, video.get("split")) for video in data.get("videos", ()))
    yield from (Row(sentence["video_id"], sentence["caption"]) for sentence in data.get("sentences", ()))


def _results(data: Any) -> Iterator[Row]:
    for video, said in data["results"].items():
        row = timed_row(video, [each["sentence"] for each in said], [each.get("timestamp") for each in said])
        yield row._replace(provenance=MODEL_LABELLED)


def _records(data: Any) -> Iterator[Row]:
    columns_of = cache(find_columns)  # most records have the same keys
    for record in data if isinstance(data, list) else [data]:
        values = list(record.values())
        cells = {column: values[places[0]] for column, places in columns_of(tuple(record)).items()}
        yield Row(cells.get("video"), _captions(cells), cells.get("split"), provenance=cells.get("provenance"))


def _is_record(value: Any) -> bool:
    return isinstance(value, dict) and len(value) < 100 and find_columns(list(value)).keys() >= {"video", "caption"}


def _first(collection: Any) -> Any:
    return next(iter(collection.values() if isinstance(collection, dict) else collection), None)


def _has(value: Any, *keys: str) -> bool:
    return isinstance(value, dict) and any(key in value for key in keys)


def _holds_texts(data: Any) -> bool:
    values = data.values() if isinstance(data, dict) else [None]
    return all(isinstance(text, str) for each in values for text in _listed(each))


JSON_FORMATS = (
    Format("captions.json", lambda data: _has(data, "results") and isinstance(data["results"], dict), _results),
    Format("YouCook2", lambda data: _has(data, "database"), _youcook2),
    Format("MSR-VTT", lambda data: _has(data, "videos", "sentences"), _msrvtt),
    Format("COCO", lambda data: _has(data, "annotations"), lambda data: _records(data["annotations"]), True),
    Format(
        "ActivityNet Captions",
        lambda data: isinstance(data, dict) and _has(_first(data), "sentences"),
        _activitynet,
        True,
    ),
    Format(
        "VATEX",
        lambda data: isinstance(data, list) and _has(_first(data), "enCap"),
        lambda data: (Row(entry["videoID"], entry["enCap"]) for entry in data),
        True,
    ),
    Format("JSON Lines", lambda data: _is_record(_first(data) if isinstance(data, list) else data), _records),
    Format("paragraphs by id", _holds_texts, lambda data: (Row(*pair) for pair in data.items()), True),
)


def read_rows(document: Document) -> tuple[list[Row], bool]:
    """The rows, and whether files of this format carry their split in their name."""
    if document.json is None:
        return list(_text_rows(document)), False
    for candidate in JSON_FORMATS:
        if candidate.fits(document.json):
            try:
                return list(candidate.read(document.json)), candidate.split_in_file_name
            except (KeyError, TypeError, ValueError, AttributeError) as error:
                cause = (
                    f"an entry has no {error}" if isinstance(error, KeyError) else f"an entry is malformed ({error})"
                )
                raise UserError(
                    f"{document.path} looks like {candidate.name}, but {cause}. Mend that entry."
                ) from error
    names = ", ".join(candidate.name for candidate in JSON_FORMATS)
    raise UserError(f"{document.path} is JSON of no known layout ({names}). Give each record a video and a caption.")


def _text_rows(document: Document) -> Iterator[Row]:
    if (table := read_table(document.text, document.path, ["video", "caption"])) is not None:
        for line, cells in table:
            if not _is_msvd(cells):
                yield Row(cells["video"], _captions(cells), cells.get("split"), line, cells.get("provenance"))
            elif cells["language"].lower() == "english":
                yield Row("_".join(cells[part] for part in ("video", "start", "end")), cells["caption"], None, line)
        return
    # MSVD's text: an id, a space or a tab, and the caption.
    lines = [(number, line.strip()) for number, line in enumerate(document.text.split("\n"), 1)]
    fields = [(number, line.split("\t" if "\t" in line else None, 1)) for number, line in lines if line[:1] not in "#"]
    is_wide = any("\t" in parts[-1].strip() for _, parts in fields)  # a third column would end up in the caption
    if document.path.suffix.lower() == ".csv" or not fields or re.search("[,;]", fields[0][1][0]) or is_wide:
        start = next(line for _, line in lines if line)[:80]
        raise UserError(
            f"{document.path} has no header with the columns video and caption; it starts with {start!r}. "
            "Put the line video,caption above the rows."
        )
    yield from (Row(video, "".join(caption), None, number) for number, (video, *caption) in fields)


def _is_msvd(cells: Mapping[str, str]) -> bool:
    return cells.keys() >= {"videoid", "start", "end", "language", "description"} and "split" not in cells
