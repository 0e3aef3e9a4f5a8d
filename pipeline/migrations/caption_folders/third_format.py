"""Format 3 has today's catalog records, but for its corrections and what it noted of each saved file."""

import csv
import io
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from videoprose.common.files import content_digest, digest, read_text
from videoprose.common.video_names import strip_video_extension
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.migrations.caption_folders.old_files import CATALOG, PARAGRAPHS, RESULTS, old_corrections
from videoprose.pipeline.migrations.caption_folders.whole_corrections import WholeCorrection, save_as_edits
from videoprose.pipeline.outputs.caption import Sentence, as_tuples
from videoprose.pipeline.outputs.catalog import EXPORTED, FORMAT, FORMAT_VERSION, VERSION, WHOLE, Catalog


def edition(work: Path) -> str:
    """Return the digest of the captions by which the report was keyed, if the old index is there to tell."""
    try:
        with closing(sqlite3.connect(f"{(work / CATALOG).absolute().as_uri()}?mode=ro", uri=True)) as connection:
            return f"{connection.execute('SELECT digest FROM edition').fetchone()[0]:x}"
    except sqlite3.Error:
        return ""


def migrate(path: Path, catalog: Catalog) -> None:
    corrections = {content: _correction(each) for content, each in old_corrections(catalog.path.parent, 2).items()}
    with catalog.transaction():
        catalog.publish({(FORMAT, ""): {"format_version": FORMAT_VERSION}})  # which the earlier release refuses
        # What a person had saved in a file was kept among the versions.
        catalog.publish({(VERSION, key): {} for key, record in catalog.every(VERSION) if "saved_in" in record})
        for content, correction in _exported_corrections(catalog):
            if content not in corrections or corrections[content].revision < correction.revision:
                corrections[content] = correction
        for content, correction in corrections.items():
            save_as_edits(catalog, content, correction)
        _note_paragraphs(path, catalog)


def _correction(record: Record) -> WholeCorrection:
    predicted, corrected = ([Sentence(*as_tuples(each)) for each in record[name]] for name in ("said", "sentences"))
    others = record["clock"], record["revision"], record["conflicts"], record["speech"], record.get("paragraph", "")
    return WholeCorrection(record["video"], predicted, corrected, *others)


def _exported_corrections(catalog: Catalog) -> Iterator[tuple[str, WholeCorrection]]:
    """Yield the corrections that the last exported versions hold, in case their own journal is damaged."""
    for shown in catalog.exported_captions():
        model = catalog.predicted(shown.id) if shown.revision else None
        if model and model.content == shown.content:
            speech = shown.speech if shown.speech != model.speech else None
            sentences = model.timed_sentences, shown.timed_sentences
            yield model.content, WholeCorrection(model.id, *sentences, model.start, shown.revision, (), speech)


def _note_paragraphs(path: Path, catalog: Catalog) -> None:
    """Note the paragraphs that the release built, so that none is taken for a person's if we build them otherwise."""
    known = catalog.get(EXPORTED, WHOLE).get("files", {})
    intact = [name for name in known if (path / name).is_file() and content_digest(path / name) in known[name]]
    paragraphs: dict[str, str] = {}
    if RESULTS in intact:
        paragraphs = json.loads(read_text(path / RESULTS)).get("paragraphs", {})
    elif PARAGRAPHS in intact:
        text = read_text(path / PARAGRAPHS)
        csv.field_size_limit(max(csv.field_size_limit(), len(text)))
        for row in csv.DictReader(io.StringIO(text)):
            name = row["video"] if catalog.get(EXPORTED, row["video"]) else strip_video_extension(row["video"])
            paragraphs[name] = row["caption"]
    records = ((video, catalog.get(EXPORTED, video), text) for video, text in paragraphs.items())
    catalog.publish(
        {(EXPORTED, video): each | {"paragraphs": [digest(text.split())]} for video, each, text in records if each}
    )
