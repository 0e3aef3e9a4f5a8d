"""A workbook's sheets as CSV text, in which a line's number is the row's."""

import csv
import io
import zipfile
from datetime import timedelta
from pathlib import Path
from typing import Any

from videoprose.common.errors import UserError, first_line

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_sheets(path: Path, most_bytes: int) -> dict[str, str]:
    """Return the text of each visible sheet that holds anything, by name."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        if _unpacked_size(path) > most_bytes:
            raise UserError(f"{path} unpacks to more than the limit of {most_bytes >> 20} MB. Split the file.")
        with CalamineWorkbook.from_path(path) as workbook:
            sheets = {
                sheet.name: _as_csv(workbook.get_sheet_by_name(sheet.name))
                for sheet in workbook.sheets_metadata
                if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
            }
    except (CalamineError, OSError, zipfile.BadZipFile) as error:
        raise UserError(
            f"{path} can't be opened as a workbook ({first_line(error)}). "
            'Save it again without a password, or as "CSV UTF-8".'
        ) from error
    return {name: text for name, text in sheets.items() if text}


def _unpacked_size(path: Path) -> int:
    if not zipfile.is_zipfile(path):
        return 0
    with zipfile.ZipFile(path) as archive:
        return sum(part.file_size for part in archive.infolist())


def _as_csv(sheet: Any) -> str:
    rows = sheet.to_python(skip_empty_area=False)
    # A video's name is often merged down over the rows of its captions.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    buffer = io.StringIO()
    csv.writer(buffer, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return buffer.getvalue()


def _cell(value: object) -> str:
    if isinstance(value, timedelta):  # which Python would write with its days
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
    whole = isinstance(value, float) and value.is_integer()  # every number is stored as a float
    return f"{value:.0f}" if whole else " ".join(str(value).splitlines())
