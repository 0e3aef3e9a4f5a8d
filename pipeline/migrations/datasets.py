"""A dataset of the third release, which didn't note the sentence that each of its rows was made from."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from videoprose.common.errors import UserError
from videoprose.common.files import content_digest, read_text, text_digest, write_bytes
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.journal import Journal
from videoprose.pipeline.outputs.caption import Sentence
from videoprose.pipeline.outputs.catalog import Catalog

WORK, METADATA = ".videoprose-clips", "metadata.jsonl"


def exported_rows(dataset: Path, catalog: Catalog) -> list[list[Any]]:
    """Rebuild each row as it was exported, with its video, that video's content, and its sentence.

    Only the captions can be rebuilt, by the digests of their `.txt` files. An edit to another column can't be told
    from what we wrote, so a copy of the metadata is kept.
    """
    metadata = dataset / METADATA
    if not metadata.exists():
        return []
    copy = dataset / WORK / "edited" / content_digest(metadata)[:16] / METADATA
    write_bytes(copy, metadata.read_bytes(), metadata)
    log.info("%s is from an earlier release. Edits to its captions are imported, and a copy is in %s.", metadata, copy)
    texts, found = Journal(dataset / WORK / "texts.jsonl").records, []
    for row in _rows(metadata):
        with suppress(KeyError, TypeError, UserError):  # a row that isn't ours
            text_file = (dataset / row["file_name"]).with_suffix(".txt")
            digests = texts[f"../{text_file.name}"]["digests"]
            sentences = list(_sentences_at(catalog, row["source"], (row["source_start"], row["source_end"])))
            candidates = [row["caption"], *(each.text for each in sentences)]
            candidates += [read_text(text_file).removesuffix("\n")] if text_file.exists() else []
            for caption in (each for each in candidates if text_digest(f"{each}\n") == digests[-1]):
                # A trigger word may stand before the sentence.
                sentence = next((each for each in sentences if caption.endswith(each.text)), None)
                if sentence:
                    content = catalog.content_of(row["source"])
                    found.append([row | {"caption": caption}, row["source"], content, json.loads(json.dumps(sentence))])
                break
    return found


def _rows(metadata: Path) -> Iterator[Any]:
    for line in read_text(metadata).split("\n"):
        with suppress(ValueError):  # which is reported when the edits are taken in
            yield json.loads(line)


def _sentences_at(catalog: Catalog, video: str, span: tuple[float, float]) -> Iterator[Sentence]:
    """Yield each sentence that has had this span, the latest first."""
    for version in catalog.versions(video):
        if catalog.content_for(version) == catalog.content_of(video):
            yield from (each for each in version.timed_sentences if each.span == span)
