"""A table with a row for each video, in which an edited paragraph has to be split and recognised by its spelling."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from videoprose.common.files import content_digest, digest
from videoprose.common.video_names import strip_video_extension
from videoprose.models.text.prose import split_sentences
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.inputs.tables import MODEL_LABELLED, SPREADSHEET_ERROR
from videoprose.pipeline.outputs import read_back
from videoprose.pipeline.outputs.caption import CORRECTED, Caption
from videoprose.pipeline.outputs.catalog import EXPORTED, OWN, WHOLE, Catalog
from videoprose.pipeline.outputs.corrections import Edit
from videoprose.pipeline.outputs.edits import nearest
from videoprose.pipeline.outputs.exports import Exports
from videoprose.pipeline.outputs.migrations.second_format import own_name
from videoprose.pipeline.outputs.read_back import NOTE, SPREADSHEET_CELL, Saved

OLD_COLUMNS = ("video", "caption", "provenance")


def has_paragraphs(table: Path) -> bool:
    if not table.is_file():
        return False
    with table.open("rb") as file:
        headings = set(re.findall(rb"\w+", file.readline(10_000).lower()))
    return {b"video", b"caption"} <= headings and not (b"key" in headings or {b"start", b"confidence"} <= headings)


def take_table(
    table: Path, catalog: Catalog, exports: Exports, is_models: Callable[[Caption, str], bool] = lambda *_: False
) -> None:
    """`is_models` tells sentences that an earlier model wrote, and so are no edits."""
    if content_digest(table) in catalog.get(EXPORTED, WHOLE).get("files", {}).get(table.name, ()):
        return
    try:
        header, rows = read_back.read_rows(read_back.decoded(data := table.read_bytes()), table.name)
    except ValueError as error:
        log.warning("%s is left as it is, and is not kept up to date: %s.", table, error)
        return
    by_video, added = defaultdict(list), catalog.get(OWN, "")
    strays = {row["key"]: row for row in added.get("rows", ())}
    with catalog.transaction():
        for row in ({own_name(name, keeps_ours=True): cell for name, cell in each.items()} for each in rows):
            names = (name := row.get("video", ""), strip_video_extension(name))
            if video := next((each for each in names if catalog.versions(each, table.name)), None):
                by_video[video].append(row)
            else:
                strays[f"r{digest(row)}"] = row | {"key": f"r{digest(row)}"}
        for video, some in by_video.items():
            _take_video(video, some, catalog, table.name, is_models)
        columns = [*added.get("columns", ()), *(own_name(each) for each in header if each not in OLD_COLUMNS)]
        catalog.publish({(OWN, ""): {"columns": list(dict.fromkeys(columns)), "rows": list(strays.values())}})
        exports.accept(table.name, WHOLE, data)


def _take_video(
    video: str, rows: Sequence[dict[str, str]], catalog: Catalog, file: str, is_models: Callable[[Caption, str], bool]
) -> None:
    versions, last = catalog.versions(video, file), catalog.get(EXPORTED, video).get("version")
    versions = {key: versions[key] for key in [last] if key in versions} | versions
    latest, texts = next(iter(versions.values())), [row.get("caption", "#N/A") for row in rows]
    known = {each.text for version in versions.values() for each in version.timed_sentences}
    is_cut, is_lost = (
        any(len(each) >= SPREADSHEET_CELL - 1 for each in texts),
        any(map(SPREADSHEET_ERROR.fullmatch, texts)),
    )
    said = [*latest.sentences] if is_lost else [part for text in texts for part in _split(text, known)]
    if is_cut:
        said[-1:] = latest.sentences[len(said) - 1 :]
    key, edits = nearest(versions, [Saved(each) for each in said])
    if any(new and is_models(latest, new.text) for _, new in edits):
        edits = [Edit(old, new) for old, new in edits if new and not is_models(latest, new.text)]
    catalog.correct(versions[key], edits)
    cells = {name: cell for row in rows for name, cell in row.items() if name not in OLD_COLUMNS and cell}
    provenance = rows[0].get("provenance", MODEL_LABELLED).strip()
    is_vouched = not provenance.startswith((MODEL_LABELLED, CORRECTED))
    if (shown := catalog.shown(video)) and (cells or is_vouched):
        mark = Saved(None, checked=is_vouched or None, cells=cells | ({NOTE: provenance} if is_vouched else {}))
        catalog.correct(shown, [Edit(each, mark.over(each, shown)) for each in shown.timed_sentences])


def _split(paragraph: str, known: set[str]) -> list[str]:
    """At stops, but never inside a sentence that is known. One that was retyped without any is split around those."""
    if any("\n" in each for each in known) and "\n" in paragraph:  # a whole answer to a user's own prompt
        return [paragraph]
    line, longest_first = " ".join(paragraph.split()), sorted(known, key=len, reverse=True)
    if re.search(r"[.!?。]", line[:-1]) or line in known:
        patterns = [rf"(?<![\w,;:] )(?<!\w){re.escape(each)}(?= |$)" for each in longest_first]
    else:
        patterns = [
            r"\b" + r"\W+".join(re.findall(r"\w+", each)) + r"\b\.?" for each in longest_first if each[:1].isalnum()
        ]
    pieces = re.split(f"({'|'.join(patterns) or '(?!)'})", line, flags=re.I)
    return [part for at, piece in enumerate(pieces) for part in ([piece] if at % 2 else split_sentences(piece))]
