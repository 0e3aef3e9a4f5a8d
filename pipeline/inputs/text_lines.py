"""The text in a file of unknown kind and encoding, for looking up a word in it."""

import codecs
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from videoprose.common.errors import UserError
from videoprose.pipeline.inputs.documents import MAX_BYTES
from videoprose.pipeline.inputs.workbooks import WORKBOOK_SUFFIXES, read_sheets

OFFICE_SUFFIXES = (".docx", ".odt", ".pptx", ".odp")  # documents that are zipped XML
_TAG = re.compile(r"<[^>]*>")
_END_OF_PARAGRAPH = re.compile(r"</\w+:p>")


def text_lines(path: Path) -> Iterator[str]:
    """Yield the lines of a text file, a workbook or an office document. Any other file, such as a video, has none."""
    suffix = path.suffix.lower()
    if suffix in WORKBOOK_SUFFIXES:
        with suppress(UserError):  # such as the lock file of an open workbook
            for sheet in read_sheets(path, MAX_BYTES).values():
                yield from sheet.splitlines()
    elif suffix in OFFICE_SUFFIXES and zipfile.is_zipfile(path):
        yield from _paragraphs(path)
    else:
        yield from _plain_lines(path)


def _paragraphs(path: Path) -> Iterator[str]:
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        for part in archive.infolist():
            if part.filename.endswith(".xml") and part.file_size <= MAX_BYTES:
                markup = archive.read(part).decode(errors="replace")
                yield from (_TAG.sub("", paragraph) for paragraph in _END_OF_PARAGRAPH.split(markup))


def _plain_lines(path: Path) -> Iterator[str]:
    with path.open("rb") as file:
        start = file.read(1024)
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        with path.open(encoding="utf-16", errors="replace") as text:
            yield from text
    elif b"\0" not in start:
        with path.open("rb") as file:
            yield from map(_decoded, file)


def _decoded(line: bytes) -> str:
    try:
        return line.decode()
    except UnicodeDecodeError:  # a Western spreadsheet's "CSV"
        return line.decode("cp1252", errors="replace")
