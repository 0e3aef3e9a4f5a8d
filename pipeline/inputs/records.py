"""A table's rows, or JSON's records, as rows of ours. Those that tell a video event by event become one paragraph."""

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from videoprose.common.errors import UserError, examples
from videoprose.common.spans import Span
from videoprose.common.wording import plural
from videoprose.pipeline.inputs import label_studio
from videoprose.pipeline.inputs.columns import (
    OTHER_NAME,
    SAMPLE_ROWS,
    choose_columns,
    find_columns,
    how_to_choose,
    plain_name,
    say_columns,
)
from videoprose.pipeline.inputs.rows import Event, Row, TimedTable, listed, timed_row
from videoprose.pipeline.inputs.tables import CORRECTED, MODEL_LABELLED
from videoprose.pipeline.inputs.values import REJECTED, REVIEW, YES, parse_seconds

Cells = Mapping[str, Any]  # by role

TIME_ROLES = ("start", "end", "span", "annotator")
_NUMPY_GAP = re.compile(r"""(?<=['"])\s+(?=['"])""")  # it puts no commas between texts
_TIME_CELL = re.compile(r"\d+:\d\d:00")


@dataclass(frozen=True)
class Records:
    source: str  # the file, for messages
    header: Sequence[str]
    columns: Mapping[str, int]
    cells: Sequence[tuple[int | None, Cells]]  # with their lines
    chosen: Mapping[str, str]
    is_sheet: bool = False


def json_records(records: Sequence[Mapping[str, Any]], source: str, chosen: Mapping[str, str]) -> Records:
    header = list({key: None for record in records for key in record})
    sample = [[record.get(key) for key in header] for record in records[:SAMPLE_ROWS]]
    hints = label_studio.column_hints(header, sample) | dict(chosen)
    columns = choose_columns(header, sample, hints)
    missing = [role for role in ("video", "caption", *chosen) if role not in columns]
    if missing:
        raise UserError(
            f"{source} has no field for the {' and the '.join(dict.fromkeys(missing))}; it has {examples(header, 10)}. "
            + how_to_choose(list(dict.fromkeys(missing)), chosen)
        )
    firm = {*hints, *(["video"] if OTHER_NAME in columns else [])}

    @cache  # most records have the same keys
    def fields(keys: tuple[str, ...]) -> dict[str, str]:
        """Map each role to the key that a record has for it.

        Files that were joined may spell their fields in several ways.
        """
        own = {role: keys[places[0]] for role, places in find_columns(keys, hints).items()}
        return own | {role: header[at] for role, at in columns.items() if role in firm or header[at] in keys}

    cells = [{role: _trimmed(record.get(key)) for role, key in fields(tuple(record)).items()} for record in records]
    return Records(source, header, columns, [(None, each) for each in cells], chosen)


def rows_of(records: Records) -> list[Row]:
    if label_studio.is_export(records.header):
        rows = [
            row for line, cells in records.cells for row in label_studio.references(_row(line, cells), records.source)
        ]
    elif _most_spans(records):
        say_columns(records.source, records.header, records.columns, records.chosen)
        times = (cells.get(role, "") for _, cells in records.cells for role in ("start", "end"))
        table = TimedTable(records.source, records.is_sheet and any(map(_TIME_CELL.fullmatch, times)))
        timed = _paragraphs(records) if _most_spans(records) > 1 else _lone_events(records)
        return [row._replace(timed_by=table) if row.events else row for row in timed]
    else:
        rows = [_row(line, cells) for line, cells in records.cells]
    used = {role: at for role, at in records.columns.items() if role not in TIME_ROLES}
    say_columns(records.source, records.header, used, records.chosen)
    return rows


def reviewed_rows(records: Records, only_reviewed: bool) -> Iterator[Row]:
    """Read a table that we wrote, in which all of a video's rows are one paragraph. Rejected rows are left out."""
    by_video: dict[str, list[tuple[Row, list[Span]]]] = defaultdict(list)
    for line, cells in records.cells:
        try:
            review = REVIEW.parse(str(cells.get("checked") or ""))
        except ValueError as error:
            raise UserError(f"{records.source}, line {line}: under checked, {error}. Correct that cell.") from error
        row = _row(line, cells)
        was_added = not cells.get("key")
        is_a_persons = was_added or review == YES or str(row.provenance).lower().startswith(CORRECTED)
        if review != REJECTED and (is_a_persons or not only_reviewed):
            row = row._replace(provenance="" if is_a_persons else MODEL_LABELLED)
            by_video[row.video].append((row, _spans_of(row, cells, records)))
    for rows in by_video.values():
        said = [(row, row.caption[0], spans[0] if spans else ()) for row, spans in rows if any(row.caption)]
        if said[1:]:
            yield from _paragraph(said, "")
        else:  # which needs no full stop to part it from another
            row, text, span = said[0] if said else (rows[0][0], None, ())
            yield row._replace(events=(Event(span[0], span[1], text),) if span and text else ())


def _trimmed(value: Any) -> Any:
    return value.strip() if isinstance(value, str) else value


def _row(line: int | None, cells: Cells) -> Row:
    captions = [text for role, cell in cells.items() if role.startswith("caption") for text in _texts(cell)]
    other_name = None if cells.get(OTHER_NAME) in (None, "") else str(cells[OTHER_NAME])
    row = Row(cells.get("video"), captions, cells.get("split"), line, cells.get("provenance"), (), other_name)
    return row._replace(language=str(cells["language"])) if cells.get("language") else row


def _texts(cell: Any) -> list[Any]:
    return _items(cell) if isinstance(cell, str) and cell.startswith(("['", '["')) else listed(cell)


def _items(cell: Any) -> list[Any]:
    """Parse a cell that may hold a list.

    pandas and `datasets` write a list into one cell as Python prints it.
    """
    if isinstance(cell, str) and cell.startswith("[") and cell.endswith("]"):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return listed(ast.literal_eval(_NUMPY_GAP.sub(",", cell)))
    return listed(cell)


def _most_spans(records: Records) -> int:
    """Return the largest number of spans that any one video has."""
    if not records.columns.keys() & {"start", "span"}:
        return 0
    spans: dict[str, set[object]] = defaultdict(set)
    has_times = False  # and not, say, dates
    for _, cells in records.cells:
        try:
            found: list[Any] = _spans(cells)
            has_times |= bool(found)
        except (ValueError, TypeError):  # a span all the same, which is reported if the table is timed
            found = [str([cells.get(role) for role in ("start", "end", "span")])]
        spans[str(cells.get("video"))].update(found)
    return max(map(len, spans.values())) if has_times else 0


def _lone_events(records: Records) -> Iterator[Row]:
    """Yield each caption as a reference of its own, for a table in which every video has one span."""
    unit = _unit(records)
    for line, cells in records.cells:
        row, spans = _row(line, cells), []
        with suppress(ValueError, TypeError):
            spans = [_in_seconds(span, unit) for span in _spans(cells) if span[0] != span[1]]
        for text in row.caption or [None]:
            timed = spans if isinstance(text, str) and not unit.endswith("frame") else []
            yield row._replace(caption=text, events=tuple(Event(min(span), max(span), text) for span in timed))


def _paragraphs(records: Records) -> Iterator[Row]:
    """Join each video's timed rows into paragraphs.

    A second sentence for the same span belongs to a second reference, as does another annotator's.
    """
    references: dict[object, list[tuple[Row, str, Span]]] = defaultdict(list)
    told: Counter[object] = Counter()
    for number, (line, cells) in enumerate(records.cells):
        row = _row(line, cells)
        spans = _spans_of(row, cells, records)
        if not spans or not any(row.caption) or not all(isinstance(text, str | None) for text in row.caption):
            yield row
            continue
        teller = (str(row.video), str(cells.get("annotator")), row.language, number if len(spans) > 1 else None)
        for text, span in zip(row.caption, spans * len(row.caption), strict=False):
            if text:
                references[teller, told[teller, span] if len(spans) == 1 else 0].append((row, text, span))
                told[teller, span] += 1
    for events in references.values():
        yield from _paragraph(events, _unit(records))


def _spans_of(row: Row, cells: Cells, records: Records) -> list[Span]:
    try:
        spans = _spans(cells)
        if len(spans) > 1 and len(spans) != len(row.caption):
            raise ValueError(f"it has {plural(len(spans), 'span')} for {plural(len(row.caption), 'sentence')}")
    except (ValueError, TypeError) as error:
        where = f"line {row.line}" if row.line else f"video {row.video!r}"
        raise UserError(
            f"{records.source}, {where}: the times can't be read ({error}). "
            "Give a start and an end, in seconds or as 1:02:03.5."
        ) from error
    return spans


def _unit(records: Records) -> str:
    """Return the name of the column of starts, which may end in a unit."""
    return plain_name(records.header[records.columns["start"]]) if "start" in records.columns else ""


def _in_seconds(span: Span, unit: str) -> Span:
    return (span[0] / 1000, span[1] / 1000) if unit.endswith("ms") else span


def _paragraph(events: Sequence[tuple[Row, str, Any]], unit: str) -> Iterator[Row]:
    rows, sentences, spans = zip(*events, strict=True)
    timed = timed_row(rows[0].video, sentences, [_in_seconds(span, unit) for span in spans])
    splits = list({str(row.split): None for row in rows if row.split})
    by_model = [row.provenance for row in rows if str(row.provenance).lower().startswith(MODEL_LABELLED)]
    yield rows[0]._replace(
        caption=timed.caption,
        split=next(iter(splits), None),
        provenance=by_model[0] if by_model else rows[0].provenance,
        events=() if unit.endswith("frame") else timed.events,  # frames give the order, but no seconds
    )
    yield from (rows[0]._replace(caption=None, split=each) for each in splits[1:])


def _spans(cells: Cells) -> list[Span]:
    if cells.get("start") not in (None, "") or cells.get("end") not in (None, ""):
        starts = _items(cells.get("start"))
        pairs: list[Any] = list(zip(starts, _items(cells["end"]) if "end" in cells else starts, strict=True))
    elif cells.get("span") not in (None, "", []):
        items = _items(cells["span"])
        if len(items) == 1 and isinstance(items[0], str):
            items = re.split(r"\s*(?:-->|[-–])\s*", items[0])
        pairs = items if isinstance(items[0], list | tuple) else [items]
    else:
        return []
    return [(parse_seconds(start), parse_seconds(end)) for start, end in pairs]
