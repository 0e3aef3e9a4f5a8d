"""`conflicts.jsonl`: the edits that need a person's eye."""

from pathlib import Path

from videoprose.common.errors import examples
from videoprose.common.files import write_json_lines
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.journal import Record
from videoprose.pipeline.outputs.caption import Conflict
from videoprose.pipeline.outputs.catalog import Catalog
from videoprose.pipeline.outputs.edits import CELL, changed_fields

CONFLICTS = "conflicts.jsonl"


def report_conflicts(catalog: Catalog, path: Path) -> None:
    """List the edits that conflict, and those whose video has gone, in the file and in a warning."""
    with catalog.connected():
        captions = filter(None, map(catalog.corrected, catalog.videos_in_conflict()))
        conflicts = [_conflict_line(caption.id, each) for caption in captions for each in caption.conflicts]
        gone = ((content, video) for content, video in catalog.edited_contents() if not catalog.videos_with(content))
        orphans = list(filter(None, (_orphan_line(catalog, content, video) for content, video in gone)))
    if conflicts:
        log.warning(
            "Edits conflict in %s. Both versions are kept, and `export` leaves both out, until you remove one in the "
            "table or the viewer; see %s",
            *(examples(dict.fromkeys(each["id"] for each in conflicts)), path),
        )
    if orphans:
        log.warning(
            "The corrections of %s were for a video that has been replaced or removed. They are kept in %s, and "
            "apply again if that video returns.",
            *(examples(each["id"] for each in orphans), path),
        )
    if conflicts or orphans:
        write_json_lines(path, conflicts + orphans)
    else:
        path.unlink(missing_ok=True)


def _conflict_line(video: str, conflict: Conflict) -> Record:
    both = conflict.first, conflict.second
    return {
        "id": video,
        "reason": "two edits of one sentence",
        "sentences": [each.text for each in both],
        "timestamps": [each.span for each in both],
        "differ in": [name.removeprefix(CELL) for name in changed_fields(*both)],
    }


def _orphan_line(catalog: Catalog, content: str, video: str) -> Record | None:
    spans = catalog.edited_spans(content)
    if not spans:
        return None
    rows = [each.sentence() for each in spans if not each.is_removed]
    return {
        "id": video,
        "reason": "the video was replaced, or has left the folder",
        "sentences": [each.text for each in rows],
        "columns": {name: cell for each in rows for name, cell in each.cells},
    }
