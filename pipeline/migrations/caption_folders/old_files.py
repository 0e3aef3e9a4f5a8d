"""What the files of earlier formats were named, and what their tables held."""

from pathlib import Path

from videoprose.pipeline.engine.journal import Journal, Record
from videoprose.pipeline.outputs.writers import COLUMNS

TABLE, RESULTS, PARAGRAPHS, REPORT, MARK = (
    "captions.csv",
    "captions.json",
    "paragraphs.csv",
    "report.html",
    "stage.json",
)
# In the work folder.
VERSIONS, LISTING, WRITTEN = "versions.jsonl", "listed.jsonl", "written.jsonl"  # of format 2; format 1 has the last
PUBLISHED, CORRECTIONS, CATALOG = "published.jsonl", "corrections.jsonl", "catalog.sqlite"
SET_ASIDE = f"migrated/{CORRECTIONS}"

PARAGRAPH_COLUMNS = ("video", "caption", "provenance")  # of the table of formats 1 and 2
MODEL_LABELLED, CORRECTED, NOTE, PERSON = "model-labelled", "corrected by a person", "provenance note", "person"


def set_corrections_aside(work: Path) -> None:
    """Move the old journal of corrections out of the new one's way. It is kept, since it is their history."""
    versions = {record.get("format_version") for record in Journal(work / CORRECTIONS).records.values()}
    if versions and versions <= {1, 2} and not (work / SET_ASIDE).exists():
        (work / SET_ASIDE).parent.mkdir(exist_ok=True)
        (work / CORRECTIONS).rename(work / SET_ASIDE)


def old_corrections(work: Path, format_version: int) -> dict[str, Record]:
    """Return, by content, the last state of each correction whose record has this version: 1 in format 2, 2 in 3."""
    records = Journal(work / SET_ASIDE).records
    return {content: record for content, record in records.items() if record["format_version"] == format_version}


def own_name(column: str, keeps_ours: bool = False) -> str:
    """Rename a person's column, if it has a name that is now ours. `keeps_ours` spares those that were ours then."""
    was_ours = keeps_ours and column in PARAGRAPH_COLUMNS
    return f"your {column}" if column.lower() in COLUMNS and not was_ours else column
