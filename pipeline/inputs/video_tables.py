"""The user's files for `caption`: questions, its context, or the spans to describe."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from videoprose.common.errors import UserError
from videoprose.common.spans import Span
from videoprose.models.pretrained.prompt_context import MAX_CONTEXT_CHARACTERS
from videoprose.pipeline.inputs.columns import OTHER_NAME, plain_name
from videoprose.pipeline.inputs.documents import Reading, read_document
from videoprose.pipeline.inputs.tables import Table, find_table, unguard
from videoprose.pipeline.inputs.values import parse_seconds

log = logging.getLogger(__name__)

SCENE_LIST = {"start": "Start Time (seconds)", "end": "End Time (seconds)"}  # PySceneDetect's
MOST_SPANS = 100_000  # of a video
MOST_QUESTION_BYTES = 100_000
# Such as "1.", "2)", "(a)", "Q3:", "-", "•" and "- [ ]". A number that goes on, as in "1.5 metres", is none.
_LIST_MARKER = re.compile(r"^(?:\(?q?\d+[.):](?!\d)|\(?[a-z]\)|[a-z]\.\s|[-*+–—•◦▪·]|\[[ x]?\]|\s)+", re.I)


def read_lines(path: Path) -> list[str]:
    """Read a list of questions or fields, without comments, a title, list markers and a spreadsheet's quotes."""
    if path.is_file() and path.stat().st_size > MOST_QUESTION_BYTES:
        raise UserError(f"{path} is larger than the limit of 100 KB for questions. Check the path.")
    lines = [line.strip(" \t\r,;") for line in read_document(path).text.split("\n") if not line.startswith("#")]
    lines = [_unquoted(_LIST_MARKER.sub("", _unquoted(line))) for line in lines]
    lines = [line for line in lines if line]
    has_title = len(lines) > 1 and re.fullmatch(r"[^?]*\bquestions?:?", lines[0], re.I)
    return lines[1:] if has_title else lines


def _unquoted(line: str) -> str:
    is_quoted = len(line) > 1 and line[0] == line[-1] == '"'
    return line[1:-1].replace('""', '"') if is_quoted else line


def read_contexts(path: Path, reading: Reading) -> dict[str, str]:
    """Return each video's context, by the table's name for it."""
    table = find_table(read_document(path, reading).text, str(path), ["video"], {})
    if table is None or len(table.header) < 2:
        raise UserError(f"{path} needs a column named video, and others such as title or place. Add that header.")
    naming, contexts = {table.columns["video"], table.columns.get(OTHER_NAME)}, dict[str, str]()
    name = ""
    for line, _, cells in table.split():
        cells = [" ".join(unguard(each).split()) for each in cells]
        headings = [*map(str.strip, table.header), *[""] * len(cells)]
        facts = [(headings[at], cell) for at, cell in enumerate(cells) if cell and at not in naming]
        name = next(iter(cells[table.columns["video"] :]), "") or name  # as merged cells are saved
        if facts and name:
            said = (cell if plain_name(label) in ("", "context") else f"{label}: {cell}" for label, cell in facts)
            contexts[name] = "; ".join(filter(None, [contexts.get(name), *said]))
            if len(contexts[name]) > MAX_CONTEXT_CHARACTERS:
                raise UserError(
                    f"{path}, line {line}: a video's context may have at most {MAX_CONTEXT_CHARACTERS} characters."
                )
    return contexts


def read_spans(path: Path, reading: Reading) -> dict[str, list[Span]]:
    """Return each video's spans, by the table's name for it. A table that names none is named after its video."""
    spans = defaultdict(set)
    for file in sorted(path.glob("*.[cC][sS][vV]")) if path.is_dir() else [path]:
        text, own = read_document(file, reading).text, re.sub(r"(?i)-scenes$", "", file.stem)
        table = find_table(text, str(file), [], SCENE_LIST) or find_table(text, str(file), ["start", "end"], {})
        if table is None:
            raise UserError(f"{file} needs the columns video, start and end, or PySceneDetect's. Add that header.")
        for name, span in _spans_in(table):
            spans[name or own].add(span)
            if len(spans[name or own]) > MOST_SPANS:
                raise UserError(f"{file} gives a video more than the limit of {MOST_SPANS:,} spans. Split it.")
    return {name: sorted(some) for name, some in spans.items()}


def _spans_in(table: Table) -> Iterator[tuple[str, Span]]:
    """Yield each row's video and span. An empty name repeats the one above, as merged cells are saved."""
    unit, name = plain_name(table.header[table.columns["start"]]), ""
    if unit.endswith("frame"):
        raise UserError(
            f"{table.source} counts frames. Give the start and the end in seconds, or as a time such as 1:05.5."
        )
    for line, row in table.rows():
        try:
            start, end = (parse_seconds(row[role]) / (1000 if unit.endswith("ms") else 1) for role in ("start", "end"))
            if not 0 <= start < end:
                raise ValueError(f"the span from {start:g} to {end:g} s is empty")
        except ValueError as error:
            raise UserError(
                f"{table.source}, line {line}: {error}. Write seconds, or a time such as 1:05.5."
            ) from error
        name = row.get("video") or name
        yield name, (start, end)
