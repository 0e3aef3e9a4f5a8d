"""Format 2 kept a caption as parallel lists, in shares of the video, and its folder's state in three journals."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from videoprose.common.errors import check_format_version
from videoprose.common.files import digest
from videoprose.pipeline.engine.journal import Journal, Record
from videoprose.pipeline.inputs.predictions import PERSON
from videoprose.pipeline.outputs.caption import CORRECTED, Caption, Sentence, as_tuples
from videoprose.pipeline.outputs.catalog import CORRECTIONS, EXPORTED, OWN, VERSION, WHOLE, Catalog
from videoprose.pipeline.outputs.corrections import Correction
from videoprose.pipeline.outputs.read_back import NOTE
from videoprose.pipeline.outputs.writers import COLUMNS

VERSIONS, LISTING, WRITTEN = "versions.jsonl", "listed.jsonl", "written.jsonl"
_SAME = ("id", "duration", "start", "model", "file", "fingerprint", "speech", "language", "older", "correction")


def publish(path: Path, catalog: Catalog, of_run: bool) -> None:
    work = catalog.path.parent
    listed = {video: record for video, record in Journal(work / LISTING).records.items() if record}
    said = {video: _caption(record) for video, record in listed.items()}
    old = {key: each for key, each in Journal(work / CORRECTIONS).records.items() if each["format_version"] == 1}
    clocks = {each.content: each.start for each in said.values()}
    corrections = {key: _correction(record, clocks.get(key, 0)) for key, record in old.items()}
    for video, record in listed.items():  # a second copy, where the journal has lost one
        if (
            "corrected" in record
            and said[video].content not in corrections
            and not catalog.correction(said[video].content)
        ):
            shown = _caption(record["corrected"], said[video].timed_sentences)
            corrections[shown.content] = Correction.between(said[video], replace(shown, revision=1))
    catalog.append(CORRECTIONS, {key: each.record() for key, each in corrections.items()})
    records: dict[tuple[str, str], Record] = {}
    keys = {}
    for key, record in Journal(work / VERSIONS).records.items():
        correction = catalog.correction(_caption(record).content)
        version = _caption(record, correction.said if correction else ())
        saved_in = {"saved_in": record["saved_in"]} if "saved_in" in record else {}
        keys[key] = digest([key]) if saved_in else version.version
        records[VERSION, keys[key]] = version.record() | saved_in
    catalog.publish(records)
    catalog.add(said.values())
    publish_files(catalog, {video: keys.get(record["shown"], said[video].version) for video, record in listed.items()})


def publish_files(catalog: Catalog, shown: Mapping[str, str], more: Mapping[str, Sequence[str]] = {}) -> None:
    """Which files are ours, and what the table had beside the captions. `more` are digests of the folder's own."""
    files: dict[str, dict[str, Any]] = defaultdict(dict, {WHOLE: dict(more)})
    written = Journal(path := catalog.path.with_name(WRITTEN)).records
    for name, record in written.items():
        check_format_version(record.get("format_version", 1), 2, path)
        if record["digests"] and ("/" in name or name.endswith(".json") or name == "captions.csv"):
            files[record.get("video") or name.partition("/")[2].rpartition(".")[0] or WHOLE][name] = record["digests"]
    table = written.get("captions.csv", {})
    rows = [{own_name(name, keeps_ours=True): cell for name, cell in row.items()} for row in table.get("rows", ())]
    added = {
        "columns": list(map(own_name, table.get("columns", ()))),
        "rows": [row | {"key": f"r{digest(row)}"} for row in rows],
    }
    records = {(EXPORTED, video): {"version": key, "files": files.pop(video, {})} for video, key in shown.items()}
    whole = files.pop(WHOLE)
    records |= {(EXPORTED, video): {"files": names} for video, names in files.items()}
    catalog.publish({**records, (OWN, ""): added, (EXPORTED, WHOLE): {"files": whole}})


def own_name(column: str, keeps_ours: bool = False) -> str:
    """A person's column may have a name that is now ours."""
    is_old = keeps_ours and column in ("video", "caption", "provenance")
    return f"your {column}" if column.lower() in COLUMNS and not is_old else column


def _caption(record: Record, model_said: Sequence[Sentence] = ()) -> Caption:
    blank = Caption(**{name: as_tuples(record[name]) for name in _SAME if name in record})
    texts = record.get("sentences", ())
    caption = blank.saying(texts, record.get("stretches") or [(0, 1)] * len(texts), record.get("confidences", ()))
    authors = zip(caption.timed_sentences, record.get("authors") or [blank.model] * len(texts), strict=True)
    sentences = (each._replace(author=author) for each, author in authors)
    cells = dict(record.get("columns", ())) | (
        {} if blank.correction.startswith(CORRECTED) else {NOTE: blank.correction}
    )
    return replace(caption, timed_sentences=_keyed(sentences, model_said, blank.start, cells))


def _correction(record: Record, clock: float) -> Correction:
    said = _keyed((Sentence(*each).moved(clock) for each in record["model_said"]), (), clock, {})
    cells = record["columns"] | {NOTE: record["provenance"]}
    sentences = _keyed((Sentence(*each).moved(clock) for each in record["sentences"]), said, clock, cells)
    texts = {each.text for each in sentences}
    conflicts = tuple((first, second) for first, second in record["conflicts"] if texts >= {first, second})
    if cells := record["columns"] if not said and not sentences else {}:  # it had cells, and no edit
        sentences = (Sentence("", 0, 1e9, "", cells=_cells(cells)),)
    return Correction(
        record["video"], said, sentences, clock, max(1, record["revision"]), conflicts, as_tuples(record["speech"])
    )


def _keyed(
    sentences: Iterable[Sentence], model_said: Sequence[Sentence], clock: float, cells: Mapping[str, str]
) -> tuple[Sentence, ...]:
    """A model's words counted as a person's once they were vouched for, or retimed. Every sentence gets the cells."""
    keyed: dict[str, Sentence] = {}
    for each in sentences:
        twins = (other for other in model_said if other.text == each.text and other.key not in keyed)
        if twin := min(twins, key=lambda other: abs(other.start - each.start), default=None):
            each = each._replace(
                key=twin.key, author=twin.author, checked=each.author == PERSON and each.span == twin.span
            )
        each = each if each.key else each.keyed(clock, keyed)
        keyed[each.key] = each._replace(cells=_cells(cells))
    return tuple(keyed.values())


def _cells(cells: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    return tuple(sorted((own_name(name), cell) for name, cell in cells.items() if cell))
