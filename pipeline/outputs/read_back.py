"""Parsing our outputs as people save them. A reader raises ValueError with what is wrong."""

import codecs
import csv
import html
import io
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from videoprose.common.errors import UserError
from videoprose.pipeline.inputs.tables import CHECKED, CORRECTED, MODEL_LABELLED, SPREADSHEET_ERROR, find_table, unguard
from videoprose.pipeline.inputs.values import NO, REVIEW, Value, normalized, parse_seconds
from videoprose.pipeline.outputs.caption import SCREEN_TEXT, SENTENCES, SPEECH
from videoprose.pipeline.outputs.facts import PROBABILITY, is_computed
from videoprose.pipeline.outputs.writers import COLUMNS, KEY, MEASURED, RECORDINGS

NOTE = "provenance note"  # the column for what a person writes in place of our provenance

_TIME = r"(?:(\d+):)?(\d+):(\d+)[.,](\d+)"
_TIMES = re.compile(rf"\s*{_TIME}\s*-->\s*{_TIME}.*")
_STYLING = re.compile(r"</?(?:[ibu]|font|c|v|lang|ruby|rt)\b[^>]*>|\{\\[^}]*\}", re.I)
_READ_FROM_JSON = ("sentence", "timestamp", "checked", "answers", "measures", "objects", "author")

Cells = Mapping[str, str]  # of a table's row, by column
NO_CELLS: Cells = MappingProxyType({})


class SavedRow(NamedTuple):
    """What a file says of one sentence or cue. None, or a name that isn't here, is something that it doesn't say."""

    text: str | None
    start: float | None = None
    end: float | None = None
    review: Value | None = None
    answers: Cells = NO_CELLS  # by question
    cells: Cells = NO_CELLS  # of the person's own columns
    computed: Cells = NO_CELLS  # of the fields that can't be edited
    key: str = ""
    is_unticked: bool = False  # `checked` has a word such as "no", where we leave it empty


class SavedTable(NamedTuple):
    header: list[str]
    rows: list[dict[str, str]]
    lines: list[int]  # of the rows


class SavedVideo(NamedTuple):
    """What `captions.json` says of one video."""

    id: str
    tracks: dict[str, list[SavedRow]]
    paragraph: str | None
    outline: dict[str, Any]  # its summary and chapters, which can't be edited
    recording: dict[str, Any] | None = None  # its camera and start, likewise


def encoding_of(data: bytes) -> str:
    """Return the encoding of a file that starts so. A spreadsheet's "Unicode text" is UTF-16, and says that it is."""
    return "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def decoded(data: bytes) -> str:
    try:
        return data.decode(encoding_of(data))
    except UnicodeDecodeError as error:
        raise ValueError('it is not UTF-8; in a spreadsheet, save it as "CSV UTF-8"') from error


def read_table(text: str, name: str) -> SavedTable:
    """Read every column of a table. One that has no heading, or another's, is named by its number."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    try:
        table = find_table(io.StringIO(text, newline=None).read(), name, (), {"video": "video", "caption": "caption"})
        if table is None:
            raise ValueError("it lacks the headings video and caption")
        if KEY.search("".join(table.lines[: table.header_line - 1])):
            raise ValueError("some rows are above its header, perhaps after sorting; move the header to the top")
        filled = {line: cells for line, _, cells in table.split() if any(map(str.strip, cells))}
    except UserError as error:
        raise ValueError(str(error).removeprefix(f"{name}, ")) from error
    header = [unguard(cell).strip() for cell in table.header]
    header = [cell.lower() if cell.lower() in COLUMNS else cell for cell in header]
    rows = [_with_commas(cells, header, table.delimiter) for cells in filled.values()]
    header += [""] * (max(map(len, rows), default=0) - len(header))
    names = {}
    for at, heading in enumerate(header):
        if heading and heading not in header[:at]:
            names[at] = heading
        elif heading or any(cells[at] for cells in rows if at < len(cells)):
            names[at] = f"{heading or 'column'} {at + 1}"
    by_name = [{heading: unguard(cells[at]) for at, heading in names.items() if at < len(cells)} for cells in rows]
    return SavedTable(list(names.values()), by_name, list(filled))


def with_known_headings(table: SavedTable, known: Collection[str]) -> SavedTable:
    """Give a heading back the spelling that we wrote, where a person or their program changed its case or spacing."""
    by_form = {normalized(name): name for name in known if name not in table.header}
    renamed = {name: by_form.pop(normalized(name), name) if name not in known else name for name in table.header}
    if all(name == new for name, new in renamed.items()):
        return table
    rows = [{renamed[name]: cell for name, cell in row.items()} for row in table.rows]
    return SavedTable(list(renamed.values()), rows, table.lines)


def check_decimal_marks(rows: Sequence[Cells]) -> None:
    times = [row.get(name, "").strip() for row in rows for name in ("start", "end")]
    if any("." in each for each in times):
        for each in filter(re.compile(r"[1-9]\d{0,2},\d{3}").fullmatch, times):
            raise ValueError(f"the comma in the time {each} may mark decimals or thousands; write it as the others are")


def key_in(row: Cells) -> tuple[str, str]:
    """Return the keys of a row's sentence and of its version. Either is empty if the row has none."""
    found = KEY.fullmatch(row.get("key", "").strip().lower())
    return (found[1] or "", found[2]) if found else ("", "")


def parse_row(row: Cells, observed: Collection[str]) -> SavedRow:
    """Parse a row of `captions.csv`. `observed` are the headings of its measures, questions and probabilities."""
    start, end = (_parse_time(row, name) for name in ("start", "end"))
    try:
        review = REVIEW.parse(row["checked"]) if "checked" in row else None
    except ValueError as error:
        raise ValueError(f"under checked, {error}") from error
    text = row.get("caption")
    answers, cells, computed = {}, {}, {"confidence": row["confidence"]} if "confidence" in row else {}
    for name, cell in row.items():
        if name in COLUMNS or SPREADSHEET_ERROR.match(cell):
            continue
        if name not in observed:
            cells[name] = cell
        elif is_computed(name.removeprefix(MEASURED)):
            computed[name.removeprefix(MEASURED)] = cell
        else:
            answers[name] = cell
    provenance = row.get("provenance", "").strip()
    if provenance and not is_our_provenance(provenance):
        cells[NOTE] = provenance
    if text is not None and SPREADSHEET_ERROR.fullmatch(text):
        text = None
    is_unticked = review == NO and bool(row["checked"].strip())
    return SavedRow(text, start, end, review, answers, cells, computed, key_in(row)[0], is_unticked)


def is_our_provenance(provenance: str) -> bool:
    return provenance.strip().lower().startswith((MODEL_LABELLED, CORRECTED, CHECKED))


def read_results(text: str) -> Iterator[SavedVideo]:
    """Read `captions.json`."""
    try:
        document = json.loads(text)
        for video, sentences in document["results"].items():
            tracks = {SENTENCES: list(map(_json_sentence, sentences))}
            for track in (SPEECH, SCREEN_TEXT):
                if video in document.get(track, {}):
                    tracks[track] = [SavedRow(cue["text"].strip(), *_json_times(cue)) for cue in document[track][video]]
            tracks = {track: [row for row in rows if row.text] for track, rows in tracks.items()}
            paragraph = document.get("paragraphs", {}).get(video)
            outline = {
                name: document[name][video] for name in ("summaries", "chapters") if video in document.get(name, {})
            }
            recording = document.get(RECORDINGS, {}).get(video)
            yield SavedVideo(video, tracks, paragraph and paragraph.strip(), outline, recording)
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not JSON: {error}") from error
    except (KeyError, TypeError, AttributeError, OverflowError) as error:
        raise ValueError('each video needs a list of {"sentence": ..., "timestamp": [start, end]}') from error


def read_cues(text: str, is_webvtt: bool) -> list[SavedRow]:
    """Read SRT or WebVTT. Subtitle libraries pass over what they can't read, which here would delete a sentence."""
    lines = [line.strip() for line in text.splitlines()]
    starts = [at for at, line in enumerate(lines) if "-->" in line]
    if not starts and lines[:1] != ["WEBVTT"]:
        raise ValueError("it has no cue")
    for number, line in enumerate(lines, 1):
        if "-->" not in line and re.match(rf"{_TIME}\s*\W+\s*{_TIME}", line):
            raise ValueError(f"line {number} lacks --> between its times")
    cues = []
    for start, end in zip(starts, [*starts[1:], None], strict=False):
        times = _TIMES.fullmatch(lines[start])
        if times is None:
            raise ValueError(f"line {start + 1} has no start and end, such as 00:00:01,500 --> 00:00:03,000")
        body = "\n".join(lines[start + 1 : end])
        if end is not None:  # the next cue's number, or its name
            body = re.sub(r"\n\n[^\n]+\Z|\n\d+\Z", "", body)
        blocks = [block for block in body.split("\n\n") if not (is_webvtt and re.match(r"\s*NOTE\s", block))]
        words = _STYLING.sub("", " ".join(blocks))
        words = " ".join((html.unescape(words) if is_webvtt else words).split())
        if words:
            cues.append(SavedRow(words, _seconds(*times.groups()[:4]), _seconds(*times.groups()[4:])))
    return cues


def _with_commas(cells: list[str], header: list[str], delimiter: str) -> list[str]:
    """Put a caption together again that a comma, typed without quotes, has cut. It pushes our provenance right."""
    at, extra = header.index("caption"), len(cells) - len(header)
    if extra > 0 and "provenance" in header[at:] and is_our_provenance(cells[header.index("provenance") + extra]):
        return [*cells[:at], f"{delimiter} ".join(cells[at : at + extra + 1]), *cells[at + extra + 1 :]]
    return cells


def _parse_time(row: Cells, name: str) -> float | None:
    cell = row.get(name, "").strip()
    return parse_seconds(cell) if cell else None


def _json_sentence(entry: Mapping[str, Any]) -> SavedRow:
    computed = {name: str(value) for name, value in entry.items() if name not in _READ_FROM_JSON}
    for part in ("measures", "objects"):
        computed |= {name: str(value) for name, value in entry.get(part, {}).items()}
    answers = {}
    for question, answer in entry.get("answers", {}).items():
        text = answer["answer"] if isinstance(answer, dict) else answer
        answers[question] = "" if text is None else str(text)
        if isinstance(answer, dict) and "probability" in answer:
            computed[question + PROBABILITY] = str(answer["probability"])
    review = REVIEW.parse(str(entry.get("checked") or NO))
    return SavedRow(entry["sentence"].strip(), *_json_times(entry), review, answers, {}, computed)


def _json_times(entry: Mapping[str, Any]) -> tuple[float | None, float | None]:
    if entry.get("timestamp") is None:
        return None, None
    start, end = map(float, entry["timestamp"])
    return start, end


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str) -> float:
    return 3600 * float(hours or 0) + 60 * float(minutes) + float(f"{seconds}.{fraction}")
