"""Label Studio's exports. Its CSV and JSON-MIN have a row for each annotation, and its full JSON is made the same."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from videoprose.common.errors import UserError
from videoprose.pipeline.inputs.addresses import names_a_video
from videoprose.pipeline.inputs.columns import find_columns
from videoprose.pipeline.inputs.rows import Row, listed, timed_row

MARKS = ("annotation_id", "lead_time")
BOOKKEEPING = (*MARKS, "id", "annotator", "created_at", "updated_at", "agreement", "history")


def is_task(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("data"), dict) and "annotations" in value


def is_export(header: Sequence[str]) -> bool:
    return all(mark in header for mark in MARKS)


def flattened(tasks: Any) -> Iterator[dict[str, Any]]:
    """Text that came with a task, such as a draft, and a model's predictions are nobody's annotation."""
    for task in listed(tasks):
        keys = list(task["data"])
        named = {keys[places[0]] for role, places in find_columns(keys).items() if role in ("video", "split")}
        about = {key: value for key, value in task["data"].items() if key in named or names_a_video(str(value))}
        for annotation in task["annotations"]:
            answers = defaultdict(list)
            for result in annotation["result"]:
                if result["type"] == "textarea":
                    answers[result["from_name"]].append(result["value"])
            if not annotation.get("was_cancelled"):
                yield about | answers | dict.fromkeys(MARKS)


def column_hints(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> dict[str, str]:
    """Guess an export's columns. Users name the text box freely, so failing a name it is the wordiest column."""
    if not is_export(header) or "caption" in find_columns(header):
        return {}

    def words(at: int) -> int:
        texts = [text for row in rows if at < len(row) for region in _regions(row[at]) for text in _texts(region)]
        return sum(len(text.split()) for text in texts if isinstance(text, str) and not names_a_video(text))

    counts = {name: words(at) for at, name in enumerate(header) if name not in BOOKKEEPING}
    return {"caption": max(counts, key=counts.__getitem__)} if any(counts.values()) else {}


def references(row: Row, source: str) -> Iterator[Row]:
    """Yield a reference for each text about the whole video, and one for those about its regions together."""
    regions = [region for cell in row.caption for region in _regions(cell)]
    timed = [(text, _span(region)) for region in regions if _span(region) for text in _texts(region)]
    if timed:
        try:
            paragraph = timed_row(row.video, *zip(*timed, strict=True))
        except (TypeError, ValueError) as error:
            raise UserError(f"{source}: a region of {row.video!r} is malformed ({error}). Export it again.") from error
        in_frames = any("ranges" in region for region in regions if isinstance(region, dict))  # which give only order
        yield row._replace(caption=paragraph.caption, events=() if in_frames else paragraph.events)
    whole = [text for region in regions if not _span(region) for text in _texts(region)]
    if whole or not timed:
        yield row._replace(caption=whole)


def _regions(cell: Any) -> list[Any]:
    if isinstance(cell, str) and cell.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            cell = json.loads(cell)
    return listed(cell)


def _texts(region: Any) -> list[Any]:
    return listed(region.get("text", []) if isinstance(region, dict) else region)


def _span(region: Any) -> tuple[Any, Any] | None:
    times = listed(region.get("ranges") or region)[0] if isinstance(region, dict) else None
    return (times["start"], times.get("end")) if isinstance(times, dict) and "start" in times else None
