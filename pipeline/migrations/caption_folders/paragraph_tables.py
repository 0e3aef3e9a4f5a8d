"""A table with a row for each video, in which an edited paragraph has to be split and recognised by its spelling."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from videoprose.common.files import content_digest, digest
from videoprose.common.video_names import strip_video_extension
from videoprose.models.text.prose import split_sentences
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.inputs.tables import SPREADSHEET_ERROR
from videoprose.pipeline.migrations.caption_folders.old_files import (
    CORRECTED,
    MODEL_LABELLED,
    NOTE,
    PARAGRAPH_COLUMNS,
    own_name,
)
from videoprose.pipeline.outputs import read_back
from videoprose.pipeline.outputs.caption import SENTENCES, Caption
from videoprose.pipeline.outputs.catalog import EXPORTED, OWN, WHOLE, Catalog
from videoprose.pipeline.outputs.cue_changes import nearest_version
from videoprose.pipeline.outputs.merge import Change
from videoprose.pipeline.outputs.output_files import OutputFiles
from videoprose.pipeline.outputs.read_back import SavedRow
from videoprose.pipeline.outputs.saved_rows import SPREADSHEET_CELL, edited_sentence


def has_paragraphs(table: Path) -> bool:
    """Whether a table is of this kind, by its header."""
    if not table.is_file():
        return False
    with table.open("rb") as file:
        headings = set(re.findall(rb"\w+", file.readline(10_000).lower()))
    return {b"video", b"caption"} <= headings and not (b"key" in headings or {b"start", b"confidence"} <= headings)


def take_table(
    table: Path, catalog: Catalog, files: OutputFiles, is_models: Callable[[Caption, str], bool] = lambda *_: False
) -> None:
    """Take in its edits. `is_models` recognises the sentences that an earlier model wrote, and so are no edits."""
    if content_digest(table) in catalog.get(EXPORTED, WHOLE).get("files", {}).get(table.name, ()):
        return
    try:
        data = table.read_bytes()
        header, rows, _ = read_back.read_table(read_back.decoded(data), table.name)
    except ValueError as error:
        log.warning("%s is left as it is, and is not kept up to date: %s.", table, error)
        return
    by_video, added = defaultdict(list), catalog.get(OWN, "")
    strays = {row["key"]: row for row in added.get("rows", ())}
    with catalog.transaction():
        for row in ({own_name(name, keeps_ours=True): cell for name, cell in each.items()} for each in rows):
            names = (row.get("video", ""), strip_video_extension(row.get("video", "")))
            video = next((each for each in names if any(catalog.versions(each))), None)
            if video:
                by_video[video].append(row)
            else:
                strays[f"r{digest(row)}"] = row | {"key": f"r{digest(row)}"}
        for video, some in by_video.items():
            _take_video(video, some, catalog, is_models)
        columns = [*added.get("columns", ()), *(own_name(each) for each in header if each not in PARAGRAPH_COLUMNS)]
        catalog.publish({(OWN, ""): {"columns": list(dict.fromkeys(columns)), "rows": list(strays.values())}})
        files.accept(table.name, WHOLE, data)


def _take_video(
    video: str, rows: Sequence[dict[str, str]], catalog: Catalog, is_models: Callable[[Caption, str], bool]
) -> None:
    versions, last = list(catalog.versions(video)), catalog.get(EXPORTED, video).get("version")
    latest, texts = catalog.version(last) or versions[0], [row.get("caption", "#N/A") for row in rows]
    known = {each.text for version in versions for each in version.timed_sentences}
    is_lost = any(map(SPREADSHEET_ERROR.fullmatch, texts))
    sentences = [*latest.sentences] if is_lost else [part for text in texts for part in _split(text, known)]
    if any(len(each) >= SPREADSHEET_CELL - 1 for each in texts):  # it was cut off
        sentences[-1:] = latest.sentences[len(sentences) - 1 :]
    version, changes = nearest_version(versions, {SENTENCES: [SavedRow(each) for each in sentences]}, last)
    if any(each.new and is_models(latest, each.new.text) for each in changes):
        changes = [each for each in changes if each.new and not is_models(latest, each.new.text)]
    _save(catalog, version, changes)

    # Cells were of the whole video, and so was the mark: another provenance in place of ours.
    cells = {name: cell for row in rows for name, cell in row.items() if name not in PARAGRAPH_COLUMNS and cell}
    provenance, shown = rows[0].get("provenance", MODEL_LABELLED).strip(), catalog.corrected(video)
    if provenance.startswith((MODEL_LABELLED, CORRECTED)):
        mark = SavedRow(None, cells=cells)
    else:
        mark = SavedRow(None, review="yes", cells=cells | {NOTE: provenance})
    if shown:
        _save(catalog, shown, [Change(each, edited_sentence(mark, each, shown)) for each in shown.timed_sentences])


def _save(catalog: Catalog, version: Caption, changes: Sequence[Change]) -> None:
    content = catalog.content_for(version)
    merge, _ = catalog.merge(content, version.start, changes)
    catalog.save(content, version.id, merge.edits)


def _split(paragraph: str, known: set[str]) -> list[str]:
    """Split at full stops, but never inside a known sentence. A paragraph without any is split around those."""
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
