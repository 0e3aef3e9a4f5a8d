"""Format 2 kept a caption as parallel lists, in shares of the video, and its folder's state in three journals."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from videoprose.common.errors import check_format_version
from videoprose.common.files import digest
from videoprose.pipeline.engine.journal import Journal, Record
from videoprose.pipeline.migrations.caption_folders.old_files import (
    CORRECTED,
    LISTING,
    NOTE,
    PERSON,
    TABLE,
    VERSIONS,
    WRITTEN,
    old_corrections,
    own_name,
)
from videoprose.pipeline.migrations.caption_folders.whole_corrections import WholeCorrection, save_as_edits
from videoprose.pipeline.outputs.caption import Caption, Sentence, as_tuples
from videoprose.pipeline.outputs.catalog import EXPORTED, OWN, VERSION, WHOLE, Catalog, version_key

# The fields of a caption's record that have kept their names.
_SAME = ("id", "duration", "start", "model", "file", "fingerprint", "speech", "language", "older", "correction")


def publish(path: Path, catalog: Catalog, of_run: bool) -> None:
    """Put the folder's captions, corrections, versions and files into the catalog."""
    work = catalog.path.parent
    listed = {video: record for video, record in Journal(work / LISTING).records.items() if record}
    predicted = {video: _caption(record) for video, record in listed.items()}
    clocks = {each.content: each.start for each in predicted.values()}
    corrections = {key: _correction(record, clocks.get(key, 0)) for key, record in old_corrections(work, 1).items()}
    for video, model in predicted.items():
        if "corrected" in listed[video] and model.content not in corrections:  # a second copy, of one that is lost
            shown = _caption(listed[video]["corrected"], model.timed_sentences)
            speech = shown.speech if shown.speech != model.speech else None
            sentences = model.timed_sentences, shown.timed_sentences
            corrections[model.content] = WholeCorrection(video, *sentences, model.start, 1, (), speech)
    versions = {}
    for key, record in Journal(work / VERSIONS).records.items():
        if "saved_in" not in record:  # or it is what a person saved, and none of ours
            correction = corrections.get(_caption(record).content)
            versions[key] = _caption(record, correction.predicted if correction else ())
    catalog.publish({(VERSION, version_key(each)): each.record() for each in versions.values()})
    catalog.add(predicted.values())
    for content, correction in corrections.items():
        save_as_edits(catalog, content, correction)
    shown_in_files = {video: versions.get(record["shown"], predicted[video]) for video, record in listed.items()}
    publish_files(catalog, {video: version_key(each) for video, each in shown_in_files.items()})


def publish_files(catalog: Catalog, shown: Mapping[str, str], more: Mapping[str, Sequence[str]] = {}) -> None:
    """Note which files are ours, and what people added to the table. `more` are digests of further whole files."""
    files: dict[str, dict[str, Any]] = defaultdict(dict, {WHOLE: dict(more)})
    path = catalog.path.with_name(WRITTEN)
    written = Journal(path).records
    for name, record in written.items():
        check_format_version(record.get("format_version", 1), 2, path)
        if record["digests"] and ("/" in name or name.endswith(".json") or name == TABLE):
            files[record.get("video") or name.partition("/")[2].rpartition(".")[0] or WHOLE][name] = record["digests"]
    table = written.get(TABLE, {})
    rows = [{own_name(name, keeps_ours=True): cell for name, cell in row.items()} for row in table.get("rows", ())]
    added = {
        "columns": list(map(own_name, table.get("columns", ()))),
        "rows": [row | {"key": f"r{digest(row)}"} for row in rows],
    }
    records = {(EXPORTED, video): {"version": key, "files": files.pop(video, {})} for video, key in shown.items()}
    whole = files.pop(WHOLE)
    records |= {(EXPORTED, video): {"files": names} for video, names in files.items()}
    catalog.publish({**records, (OWN, ""): added, (EXPORTED, WHOLE): {"files": whole}})


def _caption(record: Record, predicted: Sequence[Sentence] = ()) -> Caption:
    blank = Caption(**{name: as_tuples(record[name]) for name in _SAME if name in record})
    texts = record.get("sentences", ())
    caption = blank.with_sentences(
        texts, record.get("stretches") or [(0, 1)] * len(texts), record.get("confidences", ())
    )
    authors = zip(caption.timed_sentences, record.get("authors") or [blank.model] * len(texts), strict=True)
    sentences = (each._replace(author=author) for each, author in authors)
    cells = dict(record.get("columns", ())) | (
        {} if blank.correction.startswith(CORRECTED) else {NOTE: blank.correction}
    )
    return replace(caption, timed_sentences=_keyed(sentences, predicted, blank.start, cells))


def _correction(record: Record, clock: float) -> WholeCorrection:
    """Convert a correction of format 2.

    Its times counted from the first frame, and its cells and provenance were those of the whole video.
    """
    predicted = _keyed((Sentence(*each).shifted(clock) for each in record["model_said"]), (), clock, {})
    cells = record["columns"] | {NOTE: record["provenance"]}
    corrected = _keyed((Sentence(*each).shifted(clock) for each in record["sentences"]), predicted, clock, cells)
    if record["columns"] and not predicted and not corrected:
        corrected = (Sentence("", 0, 0, cells=_cells(record["columns"])),)
    others = record["revision"], record["conflicts"], as_tuples(record["speech"])
    return WholeCorrection(record["video"], predicted, corrected, clock, *others)


def _keyed(
    sentences: Iterable[Sentence], predicted: Sequence[Sentence], clock: float, cells: Mapping[str, str]
) -> tuple[Sentence, ...]:
    """Give each sentence its key and the cells. A model's words had counted as a person's once checked or retimed."""
    keyed: dict[str, Sentence] = {}
    for each in sentences:
        twins = (other for other in predicted if other.text == each.text and other.key not in keyed)
        twin = min(twins, key=lambda other: abs(other.start - each.start), default=None)
        if twin:
            each = each._replace(
                key=twin.key, author=twin.author, checked=each.author == PERSON and each.span == twin.span
            )
        each = each if each.key else each.with_key(clock, keyed)
        keyed[each.key] = each._replace(cells=_cells(cells))
    return tuple(keyed.values())


def _cells(cells: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    return tuple(sorted((own_name(name), cell) for name, cell in cells.items() if cell))
