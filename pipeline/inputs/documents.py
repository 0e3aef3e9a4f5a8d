"""A user's annotation or prediction file, read within the limit and parsed if it is JSON."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from videoprose.common.errors import UserError
from videoprose.pipeline.inputs.workbooks import WORKBOOK_SUFFIXES, read_sheets

MAX_BYTES = 500 << 20
JSON_SUFFIXES = (".json", ".jsonl")


@dataclass(frozen=True)
class Reading:
    """What the user has said about their files."""

    encoding: str = "utf-8"
    columns: Mapping[str, str] = field(default_factory=dict)  # their names, by role
    only_reviewed: bool = False


AS_USUAL = Reading()


@dataclass(frozen=True)
class Document:
    path: Path
    text: str  # of a workbook, its first sheet
    json: Any  # None unless it is JSON; JSON Lines become a list
    columns: Mapping[str, str] = field(default_factory=dict)
    sheets: Mapping[str, str] = field(default_factory=dict)
    only_reviewed: bool = False


def read_document(path: Path, reading: Reading = AS_USUAL) -> Document:
    suffix = path.suffix.lower()
    if suffix in (".numbers", ".parquet"):
        raise UserError(f'{path} is in an unsupported format. Export it as "CSV UTF-8", and name that file.')
    if suffix in WORKBOOK_SUFFIXES:
        _check_size(path)
        sheets = read_sheets(path, MAX_BYTES)
        text = next(iter(sheets.values()), "")
    else:
        sheets, text = {}, decoded_text(path, reading.encoding)
    if not text.strip():
        raise UserError(f"{path} is empty. Check the path.")
    is_json = re.match(r'\s*(\{\s*["}\']|\[\s*[\[\]{"])', text) or suffix in JSON_SUFFIXES
    return Document(path, text, _parse(text, path) if is_json else None, reading.columns, sheets, reading.only_reviewed)


def decoded_text(path: Path, encoding: str) -> str:
    _check_size(path)
    if path.suffix.lower() in JSON_SUFFIXES:  # which are UTF-8 by their standard
        encoding, way_out = "utf-8", "Save it as UTF-8."
    else:
        way_out = (
            'Name its encoding: --set encoding=cp1252 for a Western spreadsheet\'s "CSV", or --set encoding=utf-16 '
            'for its "Unicode text". Or save it as "CSV UTF-8", and leave that setting out.'
        )
    try:
        text = path.read_text(encoding)
    except UnicodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1 if isinstance(error, UnicodeDecodeError) else 1
        raise UserError(f"{path} is not {encoding.upper()} text (line {line}). {way_out}") from error
    except OSError as error:
        raise UserError(f"Can't read {path}: {error.strerror}. Check the path.") from error
    if "\0" in text:
        raise UserError(f"{path} is not {encoding.upper()} text. {way_out}")
    return text.removeprefix("\ufeff")


def _check_size(path: Path) -> None:
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MB. Check the path, or split the file.")


def _parse(text: str, path: Path) -> Any:
    def without_twins(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        for key, value in pairs:
            if merged.setdefault(key, value) != value:
                raise UserError(f"{path} has the key {key!r} twice in one object, with different values. Keep one.")
        return merged

    decoder, values = json.JSONDecoder(object_pairs_hook=without_twins, strict=False), []
    gap = re.compile(r"\S")
    try:
        start = gap.search(text)
        while start:
            value, end = decoder.raw_decode(text, start.start())
            values.append(value)
            start = gap.search(text, end)
    except json.JSONDecodeError as error:
        raise UserError(
            f"{path}, line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}). Fix it there. If that "
            "is the end of the file, the file was truncated."
        ) from error
    except (RecursionError, ValueError) as error:
        raise UserError(f"{path} is JSON of a kind that can't hold captions ({error}). Check the path.") from error
    return values[0] if len(values) == 1 else values
