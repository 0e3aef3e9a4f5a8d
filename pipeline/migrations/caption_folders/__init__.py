"""A folder of captions that an earlier release wrote, brought to today's format. Nothing else knows those formats.

    format 1    no list of captions, and a table with a row for each video
    format 2    three journals, with a caption as parallel lists
    format 3    a catalog, and each correction as a copy of its video's whole caption

`CaptionFolder` calls this when it opens one. What marks a format as old goes last, so after a kill it starts again.
"""

from contextlib import suppress
from pathlib import Path

from videoprose.common.errors import UserError
from videoprose.common.files import content_digest, read_json, write_json
from videoprose.pipeline.migrations.caption_folders import first_format, second_format, third_format
from videoprose.pipeline.migrations.caption_folders.old_files import (
    LISTING,
    MARK,
    PUBLISHED,
    REPORT,
    TABLE,
    VERSIONS,
    WRITTEN,
    set_corrections_aside,
)
from videoprose.pipeline.migrations.caption_folders.paragraph_tables import has_paragraphs, take_table
from videoprose.pipeline.migrations.caption_folders.pictures import identify_edited_videos as identify_edited_videos
from videoprose.pipeline.outputs import report_page
from videoprose.pipeline.outputs.catalog import EXPORTED, FORMAT_FILE, WHOLE, Catalog
from videoprose.pipeline.outputs.output_files import OutputFiles


def is_needed(path: Path, work: Path, of_run: bool) -> bool:
    """Whether a folder is in an older format.

    Also true for a table of format 2 that was left open during the upgrade, and has been saved since.
    """
    is_ours = (work / PUBLISHED).exists() or (of_run and (path / MARK).exists())
    return (work / WRITTEN).exists() or _has_old_catalog(work) or (is_ours and has_paragraphs(path / TABLE))


def migrate(path: Path, catalog: Catalog, files: OutputFiles, of_run: bool) -> None:
    """Convert a folder. The caller holds its lock, and writes `FORMAT_FILE` afterwards."""
    work = catalog.path.parent
    work.mkdir(exist_ok=True)
    has_old_catalog, old_edition = _has_old_catalog(work), third_format.edition(work)
    if not (work / FORMAT_FILE).exists():
        set_corrections_aside(work)
        catalog.delete()
    catalog.catch_up()
    if has_old_catalog:
        third_format.migrate(path, catalog)
    is_before_catalog = (work / WRITTEN).exists() or not (catalog.get(EXPORTED, WHOLE) or has_old_catalog)
    if (is_before_catalog or has_paragraphs(path / TABLE)) and not catalog.get(EXPORTED, WHOLE):  # published last
        (second_format if (work / LISTING).exists() else first_format).publish(path, catalog, of_run)
    if is_before_catalog:
        first_format.take_edits(path, catalog, files)
    if has_paragraphs(path / TABLE):
        take_table(path / TABLE, catalog, files)
    if is_before_catalog or has_old_catalog:
        _keep_report(work / "report", catalog, None if is_before_catalog else old_edition)
    for name in ("written.stamp", VERSIONS, LISTING, WRITTEN):
        (work / name).unlink(missing_ok=True)


def _has_old_catalog(work: Path) -> bool:
    return (work / PUBLISHED).exists() and not (work / FORMAT_FILE).exists()


def _keep_report(stage: Path, catalog: Catalog, old_edition: str | None) -> None:
    """Keep the report done. Its key has a digest of the captions, which is now made otherwise."""
    with suppress(UserError, KeyError):  # it isn't done
        mark = read_json(stage / MARK)
        if (stage / REPORT).exists() and old_edition in (None, mark["inputs"]["the captions"]):
            report_page.reword(stage / REPORT, [each for each in catalog.captions() if each.revision])
            mark["inputs"]["the captions"], mark["outputs"][REPORT] = catalog.edition, content_digest(stage / REPORT)
            write_json(stage / MARK, mark)
