"""A user's annotation or prediction file, read within the limit and parsed if it is JSON."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from videoprose.common.errors import UserError
from videoprose.common.files import read_text

MAX_BYTES = 500 << 20


@dataclass(frozen=True)
class Document:
    path: Path
    text: str
    json: Any  # None unless it is JSON; JSON Lines become a list


def read_document(path: Path) -> Document:
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MB. Check the path, or split the file.")
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise UserError(f'{path} is a workbook. Save its sheet as "CSV UTF-8", and name that file.')
    text = read_text(path)
    if not text.strip():
        raise UserError(f"{path} is empty. Check the path.")
    if "\0" in text:
        raise UserError(f'{path} is not UTF-8 text. Save it as UTF-8; in a spreadsheet, choose "CSV UTF-8".')
    is_json = re.match(r'\s*(\{\s*["}\']|\[\s*[\[\]{"])', text) or path.suffix.lower() in (".json", ".jsonl")
    return Document(path, text, _parse(text, path) if is_json else None)


def _parse(text: str, path: Path) -> Any:
    def without_twins(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        for key, value in pairs:
            if merged.setdefault(key, value) != value:
                raise UserError(f"{path} has the key {key!r} twice in one object, with different values. Keep one.")
        return merged

    decoder, values, at = json.JSONDecoder(object_pairs_hook=without_twins, strict=False), [], 0
    gap = re.compile(r"\S")
    try:
        while start := gap.search(text, at):
            value, at = decoder.raw_decode(text, start.start())
            values.append(value)
    except json.JSONDecodeError as error:
        raise UserError(
            f"{path}, line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}). "
            "Mend it there; if that is the end of the file, it was cut short."
        ) from error
    except (RecursionError, ValueError) as error:
        raise UserError(f"{path} is JSON of a kind that can't hold captions ({error}). Check the path.") from error
    return values[0] if len(values) == 1 else values
