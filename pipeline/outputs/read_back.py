"""Our outputs as people save them. A reader raises ValueError with what is wrong, and the file is then left alone."""

import csv
import html
import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from videoprose.common.errors import UserError
from videoprose.extract.video import Cue
from videoprose.pipeline.inputs.tables import MODEL_LABELLED, SPREADSHEET_ERROR, find_table, unguard
from videoprose.pipeline.inputs.values import REJECTED, REVIEW, YES, parse_seconds
from videoprose.pipeline.outputs.caption import CHECKED, CORRECTED, Caption, Sentence, Span
from videoprose.pipeline.outputs.corrections import changed
from videoprose.pipeline.outputs.subtitles import from_srt, srt_text
from videoprose.pipeline.outputs.writers import COLUMNS, KEY

SAME_TIME = 0.011  # seconds; some editors keep only hundredths
PAST_THE_END = 5  # seconds by which a sentence may outlast its video
SPREADSHEET_CELL = 32_767  # characters, at which Excel cuts a cell off
NOTE = "provenance note"  # the column for what a person writes in place of our provenance

_TIME = r"(?:(\d+):)?(\d+):(\d+)[.,](\d+)"
_TIMES = re.compile(rf"\s*{_TIME}\s*-->\s*{_TIME}.*")
_STYLING = re.compile(r"</?(?:[ibu]|font|c|v|lang|ruby|rt)\b[^>]*>|\{\\[^}]*\}", re.I)


class Saved(NamedTuple):
    """What a file says of one sentence. None, or a cell that isn't here, is something that it doesn't say."""

    text: str | None
    start: float | None = None
    end: float | None = None
    checked: bool | None = None
    cells: Mapping[str, str] = {}
    key: str = ""

    def over(self, old: Sentence, caption: Caption) -> Sentence | None:
        """What a person made of `old`, less what their program did to it. None if they emptied it."""
        if not (text := old.text if self.text is None else _as_meant(self.text, old.text)):
            return None
        times = ((self.start, old.start), (self.end, old.end))
        start, end = (
            was if now is None or caption.duration is None or abs(now - was) < SAME_TIME else round(now, 3)
            for now, was in times
        )
        if (start, end) != old.span:
            check_span((start, end), caption)
        checked = old.checked if self.checked is None else self.checked
        cells = dict(old.cells) | {name: cell for name, cell in self.cells.items() if not SPREADSHEET_ERROR.match(cell)}
        typed = tuple(pair for pair in cells.items() if pair[1])
        return changed(old, old, old._replace(text=text, start=start, end=end, checked=checked, cells=typed))


def check_span(span: Span, caption: Caption) -> None:
    start, end = span
    if not (0 <= start <= end <= caption.end + PAST_THE_END and start < caption.end):
        raise ValueError(
            f"a sentence runs from {start:g} to {end:g} s, and {caption.id!r} from 0 to {caption.end:.1f} s; "
            "give it times within that, and an end that is not before its start"
        )


def _as_meant(text: str, old: str) -> str:
    """An intact sentence may come back cut, in SRT's lookalikes, or with "?" for what an encoding lacks."""
    line = " ".join(text.split())
    forms = (" ".join(each.split()) for each in (old, old.encode("ascii", "replace").decode(), srt_text(old)))
    if line in forms or (len(text) >= SPREADSHEET_CELL - 1 and old.startswith(text[:-1])):
        return old
    return from_srt(
        "\n".join(text.strip().splitlines()) if "\n" in old else line, old
    )  # an own prompt's may have lines


def decoded(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError('it is not UTF-8; in a spreadsheet, save it as "CSV UTF-8"') from error


def read_rows(text: str, name: str) -> tuple[list[str], list[dict[str, str]]]:
    """A table's header and rows, with every column."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    named = {"video": "video", "caption": "caption"}
    try:
        if (table := find_table(io.StringIO(text, newline=None).read(), name, (), named)) is None:
            raise ValueError("it lacks the headings video and caption")
        if KEY.search("".join(table.lines[: table.header_line - 1])):
            raise ValueError("some rows lie above its header, as after sorting that with them; move it to the top")
        lines = [cells for _, _, cells in table.split()]
    except UserError as error:
        raise ValueError(str(error).removeprefix(f"{name}, ")) from error
    header = [unguard(cell).strip() for cell in table.header]
    header = [cell.lower() if cell.lower() in COLUMNS else cell for cell in header]
    rows = [_with_commas(cells, header, table.delimiter) for cells in lines if any(map(str.strip, cells))]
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
    if extra > 0 and "provenance" in header[at:] and _is_ours(cells[header.index("provenance") + extra]):
        return [*cells[:at], f"{delimiter} ".join(cells[at : at + extra + 1]), *cells[at + extra + 1 :]]
    return cells


def _is_ours(provenance: str) -> bool:
    return provenance.strip().lower().startswith((MODEL_LABELLED, CORRECTED, CHECKED))


def check_decimal_marks(rows: Sequence[Mapping[str, str]]) -> None:
    times = [row.get(name, "").strip() for row in rows for name in ("start", "end")]
    if any("." in each for each in times):
        for each in filter(re.compile(r"[1-9]\d{0,2},\d{3}").fullmatch, times):
            raise ValueError(f"the comma in the time {each} may mark decimals or thousands; write it as the others are")


def key_in(row: Mapping[str, str]) -> tuple[str, str]:
    """Of the sentence and of the version, or empty."""
    found = KEY.fullmatch(row.get("key", "").strip().lower())
    return (found[1] or "", found[2]) if found else ("", "")


def saved_row(row: Mapping[str, str]) -> Saved:
    text, key = row.get("caption"), key_in(row)[0]
    start, end = (parse_seconds(cell) if (cell := row.get(name, "").strip()) else None for name in ("start", "end"))
    checked, cells = None, {name: cell for name, cell in row.items() if name not in COLUMNS}
    if "checked" in row:
        review = REVIEW.parse(row["checked"])
        checked, cells["checked"] = review == YES, REJECTED if review == REJECTED else ""
    if (provenance := row.get("provenance", "")).strip() and not _is_ours(provenance):
        cells[NOTE] = provenance
    return Saved(None if text is None or SPREADSHEET_ERROR.fullmatch(text) else text, start, end, checked, cells, key)


def read_results(text: str) -> Iterator[tuple[str, list[Saved], tuple[Cue, ...] | None, str]]:
    """Each video, its sentences, its speech and its paragraph."""
    try:
        document = json.loads(text)
        for video, sentences in document["results"].items():
            said = [
                Saved(each["sentence"].strip(), *_span(each))._replace(checked=bool(each.get("checked")))
                for each in sentences
            ]
            cues = document.get("speech", {}).get(video)
            heard = [Saved(each["text"].strip(), *_span(each)) for each in cues or ()]
            paragraph = document.get("paragraphs", {}).get(video, "").strip()
            yield video, [each for each in said if each.text], None if cues is None else as_speech(heard), paragraph
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not JSON: {error}") from error
    except (KeyError, TypeError, AttributeError, OverflowError) as error:
        raise ValueError('each video needs a list of {"sentence": ..., "timestamp": [start, end]}') from error


def _span(entry: Any) -> Span | tuple[None, None]:
    if entry.get("timestamp") is None:
        return None, None
    start, end = map(float, entry["timestamp"])
    return start, end


def as_speech(cues: list[Saved]) -> tuple[Cue, ...]:
    if not all(each.start is not None and 0 <= each.start <= (each.end or 0) < 1e9 for each in cues):
        raise ValueError("each cue of speech needs a start, and an end that is not before it")
    return tuple((each.text, round(each.start or 0, 3), round(each.end or 0, 3)) for each in cues if each.text)


def read_cues(text: str, escaped: bool) -> list[Saved] | None:
    """SRT or WebVTT. Subtitle libraries pass over what they can't read, which here would delete a sentence."""
    lines = [line.strip() for line in text.splitlines()]
    starts = [at for at, line in enumerate(lines) if "-->" in line]
    if not starts and lines[:1] != ["WEBVTT"]:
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
            said.append(Saved(sentence, _seconds(*times.groups()[:4]), _seconds(*times.groups()[4:])))
    return said if starts else None


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str) -> float:
    return 3600 * float(hours or 0) + 60 * float(minutes) + float(f"{seconds}.{fraction}")
