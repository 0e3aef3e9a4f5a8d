"""The annotation formats, recognised by their content. A new one is a reader and a line in `JSON_FORMATS`."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from videoprose.common.errors import UserError
from videoprose.pipeline.inputs import label_studio
from videoprose.pipeline.inputs.addresses import names_a_video
from videoprose.pipeline.inputs.columns import find_columns, how_to_choose, plain_name, say_columns
from videoprose.pipeline.inputs.documents import Document
from videoprose.pipeline.inputs.records import Records, json_records, reviewed_rows, rows_of
from videoprose.pipeline.inputs.rows import Row, listed, timed_row
from videoprose.pipeline.inputs.sidecars import SUBTITLE_SUFFIXES, is_sidecar, sidecar_row
from videoprose.pipeline.inputs.tables import MODEL_LABELLED, SPLIT_NAMES, Table, find_table

ANSWERING_ROLES = ("gpt", "assistant", "model")
MSVD_COLUMNS = {"videoid", "start", "end", "language", "description"}


class Format(NamedTuple):
    name: str
    fits: Callable[[Any], bool]
    read: Callable[[Any], Iterable[Any]]  # gives rows
    split_in_file_name: bool = False
    gives_records: bool = False  # dicts in place of rows, whose fields are chosen as a table's columns are


def _activitynet(data: Any) -> Iterator[Row]:
    for video, entry in data.items():
        yield timed_row(video, listed(entry["sentences"]), entry.get("timestamps"))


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
        by_people = all(each.get("author") == "person" or each.get("checked") for each in said)
        yield row._replace(provenance=None if by_people else MODEL_LABELLED)


def _coco(data: Any) -> Iterator[dict[str, Any]]:
    """Yield COCO's annotations, each with the file that the list of images or videos gives for its id."""
    known = data.get("videos") or data.get("images") or ()
    files = {each["id"]: each["file_name"] for each in known if _names_a_file(each)}
    for each in listed(data["annotations"]):
        file = files.get(each.get("video_id", each.get("image_id")))
        yield {"path": file, **each} if file else each


def _names_a_file(image: Any) -> bool:
    return _has(image, "file_name") and names_a_video(str(image["file_name"]))


def _conversations(data: Any) -> Iterator[dict[str, Any]]:
    """Yield each conversation's first answer as its caption. Later turns ask about details."""
    for record in listed(data):
        turns = record.get("conversations") or record.get("messages") or []
        said = [(turn.get("from") or turn["role"], part) for turn in turns for part in _parts(turn)]
        shown = [part.get("video") or part.get("path") for _, part in said if part.get("type") == "video"]
        videos = listed(record.get("video") or record.get("videos") or [*filter(None, shown)])
        if len(videos) > 1 or (not videos and _has(record, "image", "images")):  # mixed in with the videos
            continue
        answer = next((part["text"] for role, part in said if role in ANSWERING_ROLES and "text" in part), None)
        about = {key: value for key, value in record.items() if isinstance(value, str | int)}
        yield about | ({"video": videos[0]} if videos else {}) | {"first answer": answer}


def _parts(turn: Any) -> list[dict[str, Any]]:
    content = turn["value"] if "value" in turn else turn["content"]
    return [part if isinstance(part, dict) else {"text": part} for part in listed(content)]


def _is_msrvtt(data: Any) -> bool:
    is_coco = _has(data, "annotations") and not _has(data, "sentences")
    return _has(data, "videos", "sentences") and not is_coco and not _has(data, "video", "video_id")


def _is_conversation(value: Any) -> bool:
    return _has(value, "conversations", "messages") and not _has(value, "caption")


def _is_record(value: Any) -> bool:
    return isinstance(value, dict) and len(value) < 100 and find_columns(list(value)).keys() >= {"video", "caption"}


def _are_records(data: Any) -> bool:
    return isinstance(_first(data), dict) if isinstance(data, list) else _is_record(data)


def _first(collection: Any) -> Any:
    return next(iter(collection.values() if isinstance(collection, dict) else collection), None)


def _has(value: Any, *keys: str) -> bool:
    return isinstance(value, dict) and any(key in value for key in keys)


def _holds_texts(data: Any) -> bool:
    values = data.values() if isinstance(data, dict) else [None]
    return all(isinstance(text, str) for each in values for text in listed(each))


JSON_FORMATS = (
    Format("captions.json", lambda data: _has(data, "results") and isinstance(data["results"], dict), _results),
    Format(
        "Label Studio", lambda data: label_studio.is_task(_first(listed(data))), label_studio.flattened, False, True
    ),
    Format("LLaVA", lambda data: _is_conversation(_first(listed(data))), _conversations, True, True),
    Format("YouCook2", lambda data: _has(data, "database"), _youcook2),
    Format("MSR-VTT", _is_msrvtt, _msrvtt),
    Format("COCO", lambda data: _has(data, "annotations"), _coco, True, True),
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
    Format("JSON Lines", _are_records, listed, False, True),
    Format("paragraphs by id", _holds_texts, lambda data: (Row(*pair) for pair in data.items()), True),
)


def read_rows(document: Document) -> tuple[list[Row], bool]:
    """Return a document's rows, and whether files of its format carry their split in their name."""
    if document.json is None:
        return list(_text_rows(document)), False
    for candidate in JSON_FORMATS:
        if candidate.fits(document.json):
            try:
                found = list(candidate.read(document.json))
                if candidate.gives_records and found:
                    found = rows_of(json_records(found, str(document.path), document.columns))
                return found, candidate.split_in_file_name
            except (KeyError, TypeError, ValueError, AttributeError) as error:
                cause = (
                    f"an entry has no {error}" if isinstance(error, KeyError) else f"an entry is malformed ({error})"
                )
                raise UserError(f"{document.path} looks like {candidate.name}, but {cause}. Fix that entry.") from error
    names = ", ".join(candidate.name for candidate in JSON_FORMATS)
    raise UserError(
        f"{document.path} is JSON, but in none of the supported layouts ({names}). Give each record a video and a "
        "caption."
    )


def _text_rows(document: Document) -> Iterable[Row]:
    path = document.path
    tables = {} if path.suffix.lower() in SUBTITLE_SUFFIXES else find_tables(document, ["video", "caption"])
    if tables:
        rows: list[Row] = []
        for sheet, table in tables.items():
            split = SPLIT_NAMES.get(sheet.strip().lower()) if len(tables) > 1 else None
            rows += (row._replace(split=row.split or split) for row in _table_rows(table, document))
        return rows
    return [sidecar_row(path, document.text)] if is_sidecar(path, document.text) else _listed_rows(document)


def find_tables(document: Document, needed: list[str]) -> dict[str, Table]:
    """Find the tables that have these columns, by sheet. A text file is one sheet without a name."""
    tables = {}
    for sheet, text in (document.sheets or {"": document.text}).items():
        source = f"{document.path}, sheet {sheet!r}" if len(document.sheets) > 1 else str(document.path)
        table = find_table(text, source, needed, document.columns)
        if table:
            tables[sheet] = table
    return tables


def _table_rows(table: Table, document: Document) -> list[Row]:
    chosen = document.columns
    if set(map(plain_name, table.header)) >= MSVD_COLUMNS and "split" not in table.columns and "video" not in chosen:
        used = {role: table.columns[role] for role in ("video", "caption")}
        say_columns(f"{table.source}, MSVD's table", table.header, used, chosen)
        return [
            Row("_".join(cells[part] for part in ("video", "start", "end")), cells["caption"], None, line)
            for line, cells in table.rows()
            if cells["language"].lower() == "english"
        ]
    records = Records(table.source, table.header, table.columns, list(table.rows()), chosen, bool(document.sheets))
    return list(reviewed_rows(records, document.only_reviewed)) if "key" in table.columns else rows_of(records)


def _listed_rows(document: Document) -> Iterator[Row]:
    """MSVD's text: an id, a space or a tab, and the caption."""
    lines = [(number, line.strip()) for number, line in enumerate(document.text.split("\n"), 1)]
    fields = [(number, line.split("\t" if "\t" in line else None, 1)) for number, line in lines if line[:1] not in "#"]
    is_wide = any("\t" in parts[-1].strip() for _, parts in fields)  # a third column would end up in the caption
    is_table = document.path.suffix.lower() == ".csv" or document.sheets or document.columns
    if is_table or not fields or re.search("[,;]", fields[0][1][0]) or is_wide:
        start = next(line for _, line in lines if line)[:80]
        named = set(map(plain_name, re.split("[,;\t|]", document.text[:10_000].replace("\n", ","))))
        absent = [role for role, name in document.columns.items() if plain_name(name) not in named]
        raise UserError(
            f"{document.path} has no header with the columns video and caption; it starts with {start!r}. "
            + ("" if absent else "Put the line video,caption above the rows, if they have none. ")
            + how_to_choose(absent or ["video", "caption"], document.columns if absent else {})
        )
    yield from (Row(video, "".join(caption), None, number) for number, (video, *caption) in fields)
