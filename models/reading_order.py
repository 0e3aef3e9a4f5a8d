"""The order in which a person reads the lines of a page: down each column, but across the rows of a table."""

from collections.abc import Sequence
from typing import NamedTuple

SECTION_GAP = 3.0  # line heights between two rows, at which a column ends


class Line(NamedTuple):
    text: str
    left: float
    top: float
    right: float
    bottom: float

    @property
    def height(self) -> float:
        return self.bottom - self.top


def in_reading_order(lines: Sequence[Line]) -> list[Line]:
    """Sort lines by cutting the page into sections from the top, and each section into columns from the left."""
    ordered: list[Line] = []
    for rows in _sections(_rows(lines)):
        section = [line for row in rows for line in row]
        columns = _columns(section)
        if len(columns) == 1 or len(rows) == 1 or _is_table(columns):
            ordered += section
        else:
            ordered += (line for column in columns for line in in_reading_order(column))
    return ordered


def _rows(lines: Sequence[Line]) -> list[list[Line]]:
    """Group the lines that stand side by side, from the top. Each row is sorted from the left."""
    rows: list[list[Line]] = []
    for line in sorted(lines, key=lambda line: line.top + line.bottom):
        if rows and (line.top + line.bottom) / 2 < min(other.bottom for other in rows[-1]):
            rows[-1].append(line)
        else:
            rows.append([line])
    return [sorted(row, key=lambda line: line.left) for row in rows]


def _sections(rows: list[list[Line]]) -> list[list[list[Line]]]:
    """Group neighbouring rows for as long as a gutter runs through them all. A title across the page ends that."""
    sections: list[list[list[Line]]] = []
    for row in rows:
        above = [line for earlier in sections[-1] for line in earlier] if sections else []
        gap = min(line.top for line in row) - max((line.bottom for line in above), default=0)
        if above and gap < SECTION_GAP * row[0].height and len(_columns(above + row)) > 1:
            sections[-1].append(row)
        else:
            sections.append([row])
    return sections


def _columns(lines: Sequence[Line]) -> list[list[Line]]:
    """Split lines at each gutter that none of them crosses, from the left."""
    columns: list[list[Line]] = []
    for line in sorted(lines, key=lambda line: line.left):
        if columns and line.left < max(other.right for other in columns[-1]):
            columns[-1].append(line)
        else:
            columns.append([line])
    return columns


def _is_table(columns: list[list[Line]]) -> bool:
    """Say whether one of the columns is mostly figures, such as prices or times, which belong to their rows."""

    def is_figure(line: Line) -> bool:
        return sum(map(str.isdigit, line.text)) >= sum(map(str.isalpha, line.text))

    return any(len(column) > 1 and 2 * sum(map(is_figure, column)) > len(column) for column in columns)
