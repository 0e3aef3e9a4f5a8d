"""A folder of captions that people read and correct. Their edits are taken in before anything is replaced."""

import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path

from filelock import FileLock, Timeout

from videoprose.common.errors import UsageError, UserError, examples
from videoprose.common.files import write_json
from videoprose.common.video_names import WORK_FOLDER as WORK_FOLDER
from videoprose.common.wording import plural
from videoprose.pipeline.engine.console import log
from videoprose.pipeline.engine.stage import FAILURES, WARNINGS
from videoprose.pipeline.inputs.video import Video
from videoprose.pipeline.outputs import report_page
from videoprose.pipeline.outputs.beside import BesideFiles
from videoprose.pipeline.outputs.caption import SENTENCES, Caption, Sentence
from videoprose.pipeline.outputs.catalog import (
    ALIAS,
    FORMAT_FILE,
    FORMAT_VERSION,
    LACKING,
    LISTED,
    OWN,
    PLACE,
    PUBLISHED,
    WHOLE,
    Catalog,
)
from videoprose.pipeline.outputs.conflicts import CONFLICTS, report_conflicts
from videoprose.pipeline.outputs.database import BATCH
from videoprose.pipeline.outputs.direct_edits import save_changes
from videoprose.pipeline.outputs.edit_import import EditImport
from videoprose.pipeline.outputs.merge import Change
from videoprose.pipeline.outputs.output_files import OutputFiles
from videoprose.pipeline.outputs.redacted_words import RedactedWords
from videoprose.pipeline.outputs.video_registry import VideoRegistry
from videoprose.pipeline.outputs.writers import REPORT, TABLE, WRITERS

CAPTIONS_STAGE, EVALUATE_STAGE = "05_captions", "06_evaluate"  # of a run
# How we know our own among the files that are never read back.
OPENINGS = {REPORT: rb".*<title>[^<]*videoprose", **dict.fromkeys([FAILURES, WARNINGS, CONFLICTS], rb'\{"id": ')}


class CaptionFolder:
    """Any number of threads and commands may read and correct one at once. They take turns at writing its files."""

    def __init__(self, path: Path, of_run: bool = False, read_only: bool = False) -> None:
        """The folder of a run's captions stage has no subtitles, and keeps the models' own files under runs/.

        With `read_only` nothing in the folder is written. Edits that wait in its files go into a temporary catalog.
        """
        from videoprose.pipeline.migrations import caption_folders as migrations  # which build on this package

        self.path, self.work, self.of_run = path, path / WORK_FOLDER, of_run
        self.is_read_only = read_only or is_read_only(path)
        self.catalog = Catalog(self.work, read_only)
        is_behind = self.is_read_only and (
            migrations.is_needed(path, self.work, of_run) or not self.catalog.is_current()
        )
        if is_behind or (read_only and OutputFiles(path, self.catalog, not of_run).edited_files()):
            self.catalog = Catalog(_copy_journals(self.work, self.scratch))
        work = self.catalog.path.parent
        self.files = OutputFiles(path, self.catalog, has_subtitles=not of_run)
        self.writing = FileLock(work / ".exports.lock")  # held while its files are read or written
        is_older = migrations.is_needed(path, work, of_run)
        if is_older:
            with self.writing:
                migrations.migrate(path, self.catalog, self.files, of_run)
        self._refuse_others_files()
        if not (work / FORMAT_FILE).exists():
            write_json(work / FORMAT_FILE, {"format_version": FORMAT_VERSION})
        self.catalog.catch_up()
        if is_older and not self.is_read_only:
            self.write()
        if read_only and not self.catalog.is_read_only:
            self.files.take_edits(self.files.files())

    @cached_property
    def scratch(self) -> Path:
        """A temporary folder, for what a read-only one needs made."""
        folder = tempfile.mkdtemp()
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return Path(folder)

    @property
    def report(self) -> Path:
        return (self.path.with_name(EVALUATE_STAGE) if self.of_run else self.path) / REPORT

    def captions(self) -> dict[str, Caption]:
        """Return the captions by id, as corrected. An edit to a file counts once `write` has taken it in."""
        return {each.id: each for each in self.catalog.captions()}

    def as_corrected(self, caption: Caption) -> Caption:
        """Return a model's caption, which needn't be listed, with the edits that the folder has for its video."""
        return self.catalog.with_edits(RedactedWords.of(self.catalog).removed_from_caption(caption))

    def corrections(self) -> list[Caption]:
        """Return the captions that a person has worked on."""
        with self.catalog.connected():
            contents = (content for content, _ in self.catalog.edited_contents())
            videos = sorted(video for content in contents for video in self.catalog.videos_with(content))
            return list(filter(None, map(self.catalog.corrected, videos)))

    def correct(self, video: str, old: Sentence | None, new: Sentence | None, track: str = SENTENCES) -> None:
        """Record that a person made `new` of `old`, added it or removed `old`. The next `write` shows it in the files.

        If someone else has changed the same field of `old` meanwhile, both versions are kept, as a conflict.
        """
        self.edit(video, [Change(old, new, track)])

    def edit(self, video: str, changes: Sequence[Change], refuses_conflicts: bool = False) -> list[Change]:
        """Record several changes as one save. Returns each row that they changed, as it was and as it is now."""
        if self.is_read_only:
            raise UserError(f"{self.path} is read-only. Make it writable, or correct a copy of it.")
        return self.catalog.with_rebuild(lambda: save_changes(self.catalog, video, changes, refuses_conflicts))

    def take_edits(self, videos: Iterable[str] = (), most_others: int = 0) -> None:
        """Take in edits to the tables, the JSON, these videos' files and so many more, unless another command is."""
        if not self.is_read_only:
            with suppress(Timeout), self.writing.acquire(timeout=0):
                files = [*self.files.files([WHOLE, *videos]), *islice(self.files.files(), most_others)]
                self.catalog.with_rebuild(lambda: self.files.take_edits(dict.fromkeys(files)))

    def require_edits(self, read_by_caller: Collection[Path] = ()) -> None:
        """Take in every edit, and write the files. Raises UserError if an edit can't be taken in.

        Whatever publishes the captions calls this first, so that it never ships what a person has changed.
        `read_by_caller` are files that it reads itself, so that a workbook among them is no trouble.
        """
        if self.is_read_only:
            edited = self.files.edited_files()
            if edited:
                raise UserError(
                    f"{self.path} is read-only, so the edits to {examples(edited)} can't be imported. Make it "
                    "writable, or use a copy of it."
                )
        else:
            self.write()
        troubles = self.troubles(read_by_caller)
        if troubles:
            raise UserError(f"Stopped, because some of your edits can't be imported. {' '.join(troubles)}")
        if not self.is_read_only:
            self._stop_once_for_possible_undos()

    def troubles(self, read_by_caller: Collection[Path] = ()) -> list[str]:
        """Return a message for each file that can't be read."""
        exempt = {path.resolve() for path in read_by_caller}
        workbooks = [
            f'{path} is not read for edits. Save it over {path.stem}.csv as "CSV UTF-8", or move it out of the folder.'
            for path in self.files.unread_workbooks()
            if path.resolve() not in exempt
        ]
        return [each.message for each in self.files.unreadable.values()] + workbooks

    def write(self, captions: Sequence[Caption] = (), failed: Collection[str] = (), prune: bool = False) -> None:
        """Take in any edits, add these captions, and write the files.

        A video that `failed` keeps what it had, unless it has more now. With `prune` every other video leaves the
        folder, unless a person has corrected it.
        """

        def update() -> None:
            self.files.take_edits(self.files.files())
            self._add(captions, failed, self.catalog.videos(), prune)
            self.export()

        with self.writing:
            self.catalog.with_rebuild(update)

    def add(self, captions: Sequence[Caption], failed: Collection[str], former_ids: Collection[str]) -> None:
        """Add captions to the catalog alone, which takes no longer in a large folder. The next `write` shows them.

        `former_ids` are those that their videos had before they were renamed.
        """
        self.catalog.with_rebuild(lambda: self._add(captions, failed, former_ids, prune=False))

    def export(self) -> None:
        """Write the files whose captions have changed. It looks for no edits."""
        from videoprose.pipeline.migrations import caption_folders as migrations

        with self.writing:
            if self.catalog.last_due():
                # First, so that no kill leaves in the report what a correction removed.
                report_page.reword(self.report, self.corrections() if self.report.exists() else [])
                migrations.identify_edited_videos(self.catalog)
            self.files.write(BesideFiles(self.catalog).update)
            report_conflicts(self.catalog, self.path / CONFLICTS)

    def write_beside(self, videos: Iterable[Video], kind: str) -> None:
        """Write subtitles or text next to these videos."""
        self.require_edits()
        BesideFiles(self.catalog).write(videos, kind)

    def _stop_once_for_possible_undos(self) -> None:
        """Raise UserError if a save lacked earlier edits, whichever command took it in. It may withdraw an approval."""
        lacking = dict(self.catalog.every(LACKING))
        if not lacking:
            return
        self.catalog.publish({(LACKING, name): {} for name in lacking})
        files = ", ".join(str(self.path / name) for name in lacking)
        rows = examples(row for record in lacking.values() for row in record["rows"])
        raise UserError(
            f"Stopped, because {files} lacked edits that an earlier save had, to {rows}. It may be an older copy, so "
            "the edits were kept. To undo them, reopen the table and change them there. To continue with them, run "
            "this command again."
        )

    def _add(self, captions: Sequence[Caption], failed: Collection[str], may_leave: Iterable[str], prune: bool) -> None:
        catalog, given = self.catalog, {each.id: each for each in self._without_redacted_words(captions)}
        for earlier in filter(None, map(catalog.predicted, failed)):
            if earlier.id not in given or _covered_share(earlier) > _covered_share(given[earlier.id]) + 0.002:
                given[earlier.id] = replace(earlier, older=True)
        if not given:
            return
        self._keep_edits_of_grown_recordings(given.values())
        added, replaced = list(given.values()), []
        for first in range(0, len(added), BATCH):
            replaced += catalog.add(added[first : first + BATCH])
        new = [video for video, content in replaced if content != video and not catalog.videos_with(content)]
        if new and not all("signature" in catalog.get(PLACE, video) for video in new):  # a recording has only grown
            log.warning(
                "%s new content, and so a new caption: %s", plural(len(new), "video has", "videos have"), examples(new)
            )
        self._remove_others(given.keys(), failed, may_leave, prune)
        if catalog.get(OWN, "").get("rows"):  # which may have been waiting for these videos
            with self.writing, suppress(ValueError):  # then they go on waiting, where the person can see them
                edits = EditImport(catalog, TABLE)
                edits.read_waiting_rows()
                edits.save()

    def _keep_edits_of_grown_recordings(self, captions: Iterable[Caption]) -> None:
        """Let edits follow a recording whose file has grown. One that keeps its id still has its earlier pictures."""
        catalog = self.catalog
        with catalog.connected():
            for caption in (each for each in captions if "signature" in catalog.get(PLACE, each.id)):
                earlier = catalog.content_of(caption.id)
                if earlier and catalog.revision(earlier) and not catalog.revision(catalog.content_for(caption)):
                    catalog.publish({(ALIAS, caption.content): {"content": earlier}})

    def _without_redacted_words(self, captions: Sequence[Caption]) -> Sequence[Caption]:
        words = RedactedWords.of(self.catalog)
        cleaned = [words.removed_from_caption(each) for each in captions]
        again = [new.id for new, old in zip(cleaned, captions, strict=True) if words and new != old]
        if again:
            log.warning(
                "A model has written a redacted word again, for %s. It is kept out of the outputs. To remove it from "
                "the model's stored answers too, run `pipeline redact` again.",
                examples(again),
            )
        return cleaned

    def _remove_others(
        self, given: Collection[str], failed: Collection[str], may_leave: Iterable[str], prune: bool
    ) -> None:
        """Stop listing the videos that have been renamed to one of these, or with `prune`, all others."""
        catalog = self.catalog
        others = (video for video in may_leave if video not in given)
        leaving = [video for video in others if prune or self._current_id(video) in given]
        leaving = [video for video in leaving if not self._would_hide_edits(video, given)]
        catalog.publish({(LISTED, video): {} for video in leaving})
        if prune:
            VideoRegistry(self.work).keep_only(
                lambda video: video in given or video in failed or bool(catalog.content_of(video))
            )
            if leaving:
                log.warning(
                    "%s no longer lists %s, which this run did not caption.", TABLE, plural(len(leaving), "video")
                )

    def _current_id(self, video: str) -> str:
        """Follow a video's renamings. That ends, since an id is given up only for one that has a place."""
        place = self.catalog.get(PLACE, video)
        return self._current_id(place["now"]) if "now" in place else video

    def _would_hide_edits(self, video: str, staying: Collection[str]) -> bool:
        """Whether the video has edits that none of those that stay shares."""
        content = str(self.catalog.content_of(video))
        is_shared = any(each in staying for each in self.catalog.videos_with(content))
        return not is_shared and bool(self.catalog.edited_spans(content))

    def _refuse_others_files(self) -> None:
        taken = [name for name, opening in OPENINGS.items() if _opens_otherwise(self.path / name, opening)]
        if not self.catalog.path.with_name(PUBLISHED).exists():
            taken += [name for name in WRITERS if (self.path / name).exists()]
        if taken and not self.of_run:
            raise UsageError(
                f"{self.path / taken[0]} was not written by videoprose, and would be overwritten. Move it, or choose "
                "another --out."
            )


def is_read_only(path: Path) -> bool:
    return any(each.is_dir() and not os.access(each, os.W_OK) for each in (path, path / WORK_FOLDER))


def require_edits_in(annotations: Collection[Path]) -> None:
    """Bring those annotation files up to date that are a caption folder's outputs, before they are trained on."""
    nearby = (folder for path in annotations for folder in (path.absolute(), *path.absolute().parents[:2]))
    for folder in dict.fromkeys(nearby):
        if (folder / WORK_FOLDER / PUBLISHED).is_file():
            CaptionFolder(folder, of_run=folder.name == CAPTIONS_STAGE).require_edits(annotations)


def _copy_journals(work: Path, target: Path) -> Path:
    """Copy what a catalog is made from, in this format or an older one."""
    patterns = ("*.jsonl", "captions/*.jsonl", "migrated/*.jsonl", FORMAT_FILE)
    for path in (path for pattern in patterns for path in work.glob(pattern)):
        copy = target / path.relative_to(work)
        copy.parent.mkdir(exist_ok=True)
        shutil.copyfile(path, copy)
    Catalog(target).path.touch()
    return target


def _opens_otherwise(path: Path, opening: bytes) -> bool:
    """Whether there is a file that doesn't start with this pattern."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(2000)
    return bool(start) and not re.match(opening, start, re.S)


def _covered_share(caption: Caption) -> float:
    return sum(end - start for start, end in caption.stretches)
