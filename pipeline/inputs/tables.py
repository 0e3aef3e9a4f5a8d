"""Tables as spreadsheets save them, and as spreadsheets can safely open them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from types import SimpleNamespace

from videoprose.common.errors import UserError
from videoprose.pipeline.inputs import label_studio
from videoprose.pipeline.inputs.addresses import names_a_video
from videoprose.pipeline.inputs.columns import SAMPLE_ROWS, choose_columns, find_columns
from videoprose.pipeline.inputs.rows import ends_a_sentence

DELIMITERS = ",;\t|"
HEADER_WITHIN_LINES = 50
# How a cell of the provenance column starts, in the tables that we write.
MODEL_LABELLED, CORRECTED, CHECKED = "model-labelled", "corrected by a person", "checked by a person"
SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|REF!|VALUE!|ERROR!|DIV/0!|NUM!|NULL!)")
# What would be taken for a formula or an error, or trimmed. Apostrophes are matched too, so that a cell which really
# starts with "'=" reads back as itself.
_NEEDS_GUARD = re.compile(rf"'*([=+\-@\s]|{SPREADSHEET_ERROR.pattern}$)")
_CHECKED_ROLES = ("video", "split", "checked")  # where the rest of a caption would be an error
_GOES_ON = re.compile(r"(and|but|or|then|while|which|who|as|with|before|after|\w{3,}ing) ")

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True)
class Table:
    source: str  # the file, for messages
    lines: Sequence[str]
    header_line: int
    delimiter: str
    header: list[str]
    columns: dict[str, int]  # by role

    def rows(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Yield each row's line number, and its cells by role."""
        width = max(at for at, cell in enumerate(self.header) if cell.strip()) + 1
        cut: list[tuple[int, str, bool]] = []
        has_short_rows = False
        for line, typed, cells in self.split():
            self._refuse_swallowed_rows(line, cells)
            if any(map(str.strip, cells[width:])):
                if self.columns.get("caption") != width - 1 or cells[-1].strip().lower() in SPLIT_NAMES:
                    raise UserError(
                        f"{self.source}, line {line}: there are more cells than the header has. "
                        f"Put quotes around a cell that holds {self.delimiter!r}, or name every column in the header."
                    )
                cells[width - 1 :] = [f"{self.delimiter} ".join(filter(None, cells[width - 1 :]))]  # typed unquoted
            row = self._by_role(cells)
            if any(row.values()) and [cell.lstrip("\ufeff") for cell in cells] != self.header:  # joined files repeat it
                has_short_rows |= len(cells) < width
                is_likely = self._looks_cut(typed, cells[:width])
                if is_likely is not None:
                    cut.append((line, typed.strip(), is_likely))
                yield line, row
        self._refuse_cuts([(line, typed) for line, typed, is_likely in cut if is_likely or has_short_rows])

    def _by_role(self, cells: Sequence[str]) -> dict[str, str]:
        row = {role: cells[at].strip() if at < len(cells) else "" for role, at in self.columns.items()}
        exempt = "video" if row.get("provenance") else None  # in a table of ours, #REF! is a video's real name
        return {
            role: "" if role != exempt and SPREADSHEET_ERROR.fullmatch(cell) else unguard(cell)
            for role, cell in row.items()
        }

    def split(self) -> Iterator[tuple[int, str, list[str]]]:
        """Yield each row's line number, that line's text, and the cells."""
        body = islice(self.lines, self.header_line, None)
        reader = csv.reader(body, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        while True:
            line = self.header_line + reader.line_num + 1
            try:
                cells = next(reader, None)
            except csv.Error as error:
                raise UserError(
                    f"{self.source}, line {line}: a quoted cell doesn't end where it should, or is too long ({error}). "
                    'Put the whole cell in quotes, and write a quote inside it as "".'
                ) from error
            if cells is None:
                return
            yield line, self.lines[line - 1], cells

    def _refuse_swallowed_rows(self, line: int, cells: Sequence[str]) -> None:
        last = line + sum(cell.count("\n") for cell in cells)
        if last > line and self._swallows_a_row(cells):
            raise UserError(
                f"{self.source}, line {line}: a quoted cell runs on to line {last}, over what looks like another "
                "row. Close the quote, or if it is one cell, put it on one line."
            )

    def _swallows_a_row(self, cells: Sequence[str]) -> bool:
        """Whether a quoted cell holds what looks like another row.

        A later stray quote closes one that was left open, and the file is valid CSV.
        """
        video, last = self.columns.get("video", 0), max(self.columns.get(role, 0) for role in ("video", "caption"))
        for text in (text for cell in cells for text in cell.split("\n")[1:]):
            parts = text.split(self.delimiter)
            if len(parts) > max(last, 1):
                name, following = parts[video].strip(), parts[max(video, 1)]
                is_id = re.fullmatch(r"[\w./-]+", name) and (re.search(r"[\d_/]", name) or following[:1].strip())
                if is_id or names_a_video(name):
                    return True
        return False

    def _looks_cut(self, typed: str, cells: Sequence[str]) -> bool | None:
        """Whether the cell after the caption is likely the rest of it. None where it can't be."""
        at = self.columns.get("caption", len(cells))
        if self.delimiter not in ",;" or at + 1 >= len(cells) or at + 1 in map(self.columns.get, _CHECKED_ROLES):
            return None
        caption, rest = cells[at : at + 2]
        spaced = f"{caption}{self.delimiter} {rest}" in typed
        unquoted = spaced or f"{caption}{self.delimiter}{rest}" in typed
        if not (caption and unquoted and any(map(str.isalpha, rest))) or ends_a_sentence(caption):
            return None
        if spaced and typed.count(f"{self.delimiter} ") < typed.count(self.delimiter):  # as in prose, and only there
            return True
        return bool(ends_a_sentence(rest) or _GOES_ON.match(rest)) if rest[0].islower() else None

    def _refuse_cuts(self, cuts: Sequence[tuple[int, str]]) -> None:
        if cuts:
            (line, typed), others = cuts[0], ", ".join(str(line) for line, _ in cuts[1:10]) + ", ..." * (len(cuts) > 10)
            raise UserError(
                f"{self.source}, line {line}: the caption seems cut at a {self.delimiter!r}, with the rest in the next "
                f"column: {typed!r:.200}. Put quotes around the caption, wherever it ends."
                + (others and f" Likewise on line {others}.")
            )


def find_table(text: str, source: str, needed: Sequence[str], chosen: Mapping[str, str]) -> Table | None:
    lines = io.StringIO(text).readlines()
    for number, delimiter, header in _possible_headers(lines, {*needed, *chosen}, chosen):
        sample: list[list[str]] = []
        with suppress(csv.Error):  # reported with its line once the rows are read
            body = islice(lines, number, number + SAMPLE_ROWS)
            sample.extend(csv.reader(body, delimiter=delimiter, skipinitialspace=True))
        columns = choose_columns(header, sample, label_studio.column_hints(header, sample) | dict(chosen))
        if columns.keys() >= {*needed, *chosen}:
            twice = [role for role, places in find_columns(header, chosen).items() if len(places) > 1]
            if twice:
                raise UserError(f"{source}, line {number}: two columns are named {twice[0]}. Rename or remove one.")
            return Table(source, lines, number, delimiter, header, columns)
    return None


def _possible_headers(
    lines: Sequence[str], roles: set[str], chosen: Mapping[str, str]
) -> Iterator[tuple[int, str, list[str]]]:
    """Yield the lines that name the columns, and then the line above the first that names a video file."""
    top = [
        (number, delimiter, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []))
        for number, line in enumerate(lines[:HEADER_WITHIN_LINES], 1)
        for delimiter in (DELIMITERS if len(line) < 10_000 else "")
    ]
    yield from (
        each for each in top if find_columns(each[2], chosen).keys() >= roles or label_studio.is_export(each[2])
    )
    rows = [each for each in top if sum(map(bool, each[2])) > 1]
    for number, delimiter, _ in islice((each for each in rows if any(map(names_a_video, each[2]))), 1):
        yield from [each for each in rows if each[0] < number and each[1] == delimiter][-1:]


def table_lines(
    header: Sequence[str], rows: Iterable[Mapping[str, str | float]], users_columns: Sequence[str] = ()
) -> Iterator[str]:
    """CSV in which no cell is taken for a formula. `unguard` undoes the guard."""
    # A writer returns what its file does. Cells are quoted, or a semicolon could start one of its own.
    line = csv.writer(SimpleNamespace(write=str), quoting=csv.QUOTE_ALL).writerow
    names = [*header, *users_columns]
    # Without the byte-order mark, Excel reads accents wrongly. It must not stand before a quote.
    yield "\ufeff" + line(map(_guard, names)).replace('"', "", 2 * len(header))
    yield from (line([_guard(row.get(name, "")) for name in names]) for row in rows)


def table_text(header: Sequence[str], rows: Iterable[Mapping[str, str | float]]) -> str:
    return "".join(table_lines(header, rows))


def _guard(cell: str | float) -> str | float:
    return f"'{cell}" if isinstance(cell, str) and _NEEDS_GUARD.match(cell) else cell


def unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _NEEDS_GUARD.match(cell) else cell
