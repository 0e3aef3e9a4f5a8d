"""Tables as spreadsheets save them, and as spreadsheets can safely open them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from videoprose.common.errors import UserError

DELIMITERS = ",;\t|"
HEADER_WITHIN_LINES = 50
MODEL_LABELLED = "model-labelled"  # how a cell of the provenance column starts, in the tables that we write
# Apostrophes are matched too, so that a cell which really starts with "'=" reads back as itself.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|REF!|VALUE!|ERROR!)")

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
COLUMN_NAMES = {
    "video": ("video", "videoid", "videoname", "videofile", "videopath", "filename", "file", "imageid", "id"),
    "caption": ("caption", "captions", "description", "sentence", "paragraph", "text"),
    "split": ("split", "subset"),
    "provenance": ("provenance",),
    # These mark MSVD's table.
    "videoid": ("videoid",),
    "description": ("description",),
    "start": ("start",),
    "end": ("end",),
    "language": ("language",),
}


def find_columns(header: Sequence[str]) -> dict[str, list[int]]:
    """Where each column stands, under the best of its names that the header has."""
    plain = [re.sub(r"[\W_]", "", cell).lower() for cell in header]
    best = {column: next((name for name in names if name in plain), None) for column, names in COLUMN_NAMES.items()}
    numbered = [name for name in plain if re.fullmatch(r"caption\d+", name)]  # further references
    best["caption"] = best["caption"] or (numbered.pop(0) if numbered else None)
    best |= {name: name for name in numbered}
    return {column: [at for at, cell in enumerate(plain) if cell == name] for column, name in best.items() if name}


def read_table(text: str, path: Path, needed: Sequence[str]) -> Iterator[tuple[int, dict[str, str]]] | None:
    """Each row's line and known columns, or None if no line near the top is a header with the `needed` columns."""
    lines = io.StringIO(text)
    for number, line in enumerate(islice(lines, HEADER_WITHIN_LINES), 1):
        for delimiter in DELIMITERS if len(line) < 10_000 else "":
            header = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            if (columns := find_columns(header)).keys() >= set(needed):
                if twice := [column for column, places in columns.items() if len(places) > 1]:
                    raise UserError(f"{path}, line {number}: two columns are named {twice[0]}. Rename or remove one.")
                return _rows(lines, path, number, delimiter, header, {name: at for name, (at,) in columns.items()})
    return None


def _rows(
    lines: Iterable[str], path: Path, header_line: int, delimiter: str, header: list[str], columns: dict[str, int]
) -> Iterator[tuple[int, dict[str, str]]]:
    width = max(at for at, cell in enumerate(header) if cell.strip()) + 1
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        line = header_line + reader.line_num + 1
        try:
            cells = next(reader, None)
        except csv.Error as error:
            raise UserError(
                f"{path}, line {line}: a quoted cell doesn't end where it should, or is too long ({error}). "
                'Put the whole cell in quotes, and write a quote inside it as "".'
            ) from error
        if cells is None:
            return
        if any(map(str.strip, cells[width:])):
            if columns.get("caption") != width - 1 or cells[-1].strip().lower() in SPLIT_NAMES:
                raise UserError(
                    f"{path}, line {line}: there are more cells than the header has. "
                    f"Put quotes around a cell that holds {delimiter!r}, or name every column in the header."
                )
            cells[width - 1 :] = [f"{delimiter} ".join(filter(None, cells[width - 1 :]))]  # typed without quotes
        cells = ["" if _SPREADSHEET_ERROR.fullmatch(cell) else cell for cell in cells]
        row = {name: _unguard(cells[at].strip()) if at < len(cells) else "" for name, at in columns.items()}
        if any(row.values()) and [cell.lstrip("\ufeff") for cell in cells] != header:  # joined files repeat it
            yield line, row


def table_text(header: Sequence[str], rows: Iterable[Mapping[str, str]]) -> str:
    """CSV in which no cell is taken for a formula. `read_table` undoes the guard."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, quoting=csv.QUOTE_ALL)  # quoted, or a semicolon could start a cell of its own
    writer.writerow(header)
    writer.writerows([f"'{row[name]}" if _FORMULA.match(row[name]) else row[name] for name in header] for row in rows)
    # Without the byte-order mark, Excel reads accents wrongly. It must not stand before a quote.
    return "\ufeff" + buffer.getvalue().replace('"', "", 2 * len(header))


def _unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
