"""Our outputs as people save them. A reader raises ValueError with what is wrong, and the file is then left alone."""

import csv
import html
import io
import json
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from videoprose.pipeline.inputs.tables import MODEL_LABELLED, unguard
from videoprose.pipeline.outputs.caption import CORRECTED
from videoprose.pipeline.outputs.edits import Said, Span
from videoprose.pipeline.outputs.writers import COLUMNS

_TIME = r"(?:(\d+):)?(\d+):(\d+)[.,](\d+)"
_TIMES = re.compile(rf"\s*{_TIME}\s*-->\s*{_TIME}.*")
_STYLING = re.compile(r"</?(?:[ibu]|font|c|v|lang|ruby|rt)\b[^>]*>|\{\\[^}]*\}", re.I)
_NOTE = re.compile(rf"^NOTE ({CORRECTED}.*)$", re.M)
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]?|Err:\d+")


class Saved(NamedTuple):
    """One video's part of a file."""

    video: str
    said: Said | None  # None where it says nothing of the sentences
    provenance: str | None = None  # which tells the version that the file began as
    columns: dict[str, str] | None = None  # a table's cells under headings of the user's


def decoded(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError('it is not UTF-8; in a spreadsheet, save it as "CSV UTF-8"') from error


def read_rows(text: str) -> tuple[list[str], list[dict[str, str]]]:
    """A table's header and rows, with every column, where `inputs.tables` keeps only those that it knows."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True)
        try:
            header = [unguard(cell).strip() for cell in next(reader, COLUMNS)]
        except csv.Error:
            continue
        header = [cell.lower() if cell.lower() in COLUMNS else cell for cell in header]
        if {"video", "caption"} <= set(header):
            break
    else:
        raise ValueError("its first row lacks the headings video and caption")
    try:
        rows = [_with_commas(cells, header, delimiter) for cells in reader if any(map(str.strip, cells))]
    except csv.Error as error:
        raise ValueError(f"a quoted cell doesn't end where it should, by line {reader.line_num}") from error
    header += [""] * (max(map(len, rows), default=0) - len(header))
    names = {
        at: name if name and name not in header[:at] else f"{name or 'column'} {at + 1}"
        for at, name in enumerate(header)
        if name or any(cells[at] for cells in rows if at < len(cells))
    }
    return list(names.values()), [
        {name: unguard(cells[at]) for at, name in names.items() if at < len(cells)} for cells in rows
    ]


def _with_commas(cells: list[str], header: list[str], delimiter: str) -> list[str]:
    """A comma typed into a caption without quotes pushes our provenance to the right."""
    at, extra = header.index("caption"), len(cells) - len(header)
    if extra > 0 and "provenance" in header[at:]:  # noqa: SIM102
        if cells[header.index("provenance") + extra].startswith((MODEL_LABELLED, CORRECTED)):
            return [*cells[:at], delimiter.join(cells[at : at + extra + 1]), *cells[at + extra + 1 :]]
    return cells


def saved_row(row: dict[str, str]) -> Saved:
    caption = row.get("caption")
    said = None if caption is None or _SPREADSHEET_ERROR.fullmatch(caption) else caption
    columns = {name: cell for name, cell in row.items() if name not in COLUMNS}
    return Saved(row.get("video", ""), said, row["provenance"].strip() if "provenance" in row else None, columns)


def read_results(text: str) -> Iterator[Saved]:
    try:
        document = json.loads(text)
        for video, sentences in document["results"].items():
            said = [(each["sentence"].strip(), _span(each.get("timestamp"))) for each in sentences]
            provenance = document.get("provenance", {}).get(video, MODEL_LABELLED)
            yield Saved(video, [each for each in said if each[0]], str(provenance))
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError('each video under "results" needs a list of {"sentence": ..., "timestamp": ...}') from error


def read_speech(text: str) -> Iterator[Saved]:
    try:
        for video, cues in json.loads(text).get("speech", {}).items():
            yield Saved(video, [(each["text"], _span(each["timestamp"][:2])) for each in cues if each["text"].strip()])
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError('each video under "speech" needs a list of {"text": ..., "timestamp": ...}') from error


def read_cues(text: str, video: str, escaped: bool) -> Saved:
    """SRT or WebVTT. Subtitle libraries pass over what they can't read, which here would delete a sentence."""
    lines = [line.strip() for line in text.splitlines()]
    starts = [at for at, line in enumerate(lines) if "-->" in line]
    if not starts and lines[:1] not in ([], ["WEBVTT"]):
        raise ValueError("it has no cue")
    said = []
    for start, end in zip(starts, [*starts[1:], None], strict=False):
        if (times := _TIMES.fullmatch(lines[start])) is None:
            raise ValueError(f"line {start + 1} has no start and end, such as 00:00:01,500 --> 00:00:03,000")
        body = "\n".join(lines[start + 1 : end])
        if end is not None:  # the next cue's number, or its name
            body = re.sub(r"\n\n[^\n]+\Z|\n\d+\Z", "", body)
        blocks = [block for block in body.split("\n\n") if not (escaped and re.match(r"\s*NOTE\s", block))]
        if any(re.search(rf"^{_TIME}\s*\W+\s*{_TIME}", block, re.M) for block in blocks):
            raise ValueError(f"a cue after line {start + 1} lacks --> between its times")
        words = _STYLING.sub("", " ".join(blocks))
        if sentence := " ".join((html.unescape(words) if escaped else words).split()):
            said.append((sentence, _span([_seconds(*times.groups()[:4]), _seconds(*times.groups()[4:])])))
    note = _NOTE.search("\n".join(lines))
    return Saved(video, said if starts else None, note[1] if note else None)


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str) -> float:
    return 3600 * int(hours or 0) + 60 * int(minutes) + float(f"{seconds}.{fraction}")


def _span(times: Any) -> Span | None:
    if times is None:
        return None
    start, end = (round(float(time), 3) for time in times)
    if not 0 <= start <= end < math.inf:
        raise ValueError(f"a sentence runs from {start} to {end} seconds")
    return start, end
