"""A folder of captions that an earlier release wrote, brought into the catalog. Nothing else knows those formats.

The old journals are deleted last, so that a kill leaves it to be done again.
"""

from pathlib import Path

from videoprose.common.files import content_digest, write_json
from videoprose.pipeline.engine.stage import MARKER, read_marker
from videoprose.pipeline.outputs import report_page
from videoprose.pipeline.outputs.catalog import EXPORTED, PUBLISHED, WHOLE, Catalog
from videoprose.pipeline.outputs.exports import Exports
from videoprose.pipeline.outputs.migrations import first_format, second_format
from videoprose.pipeline.outputs.migrations.paragraph_tables import has_paragraphs, take_table
from videoprose.pipeline.outputs.migrations.second_format import LISTING, VERSIONS, WRITTEN
from videoprose.pipeline.outputs.writers import REPORT, TABLE

OLD_FILES = ("written.stamp", VERSIONS, LISTING, WRITTEN)


def is_needed(path: Path, work: Path, of_run: bool) -> bool:
    """Also for a table that was left open during the upgrade, and has been saved since."""
    is_ours = (work / PUBLISHED).exists() or (of_run and (path / MARKER).exists())
    return (work / WRITTEN).exists() or (is_ours and has_paragraphs(path / TABLE))


def migrate(path: Path, catalog: Catalog, exports: Exports, of_run: bool) -> None:
    work = catalog.path.parent
    work.mkdir(exist_ok=True)
    catalog.path.touch()
    catalog.catch_up()
    if is_unfinished := (work / WRITTEN).exists() or not catalog.get(EXPORTED, WHOLE):
        if not catalog.get(EXPORTED, WHOLE):  # which is published last
            (second_format if (work / LISTING).exists() else first_format).publish(path, catalog, of_run)
        first_format.take_edits(path, catalog, exports)
    if has_paragraphs(path / TABLE):
        take_table(path / TABLE, catalog, exports)
    if is_unfinished:
        _keep_report(work / "report", catalog)
        for name in OLD_FILES:
            (work / name).unlink(missing_ok=True)


def _keep_report(stage: Path, catalog: Catalog) -> None:
    """Its key was a digest of the captions in their old shape."""
    if (mark := read_marker(stage)) and (stage / REPORT).exists():
        report_page.reword(stage / REPORT, [each for each in catalog.captions() if each.revision])
        mark["inputs"]["the captions"], mark["outputs"][REPORT] = catalog.edition, content_digest(stage / REPORT)
        write_json(stage / MARKER, mark)
